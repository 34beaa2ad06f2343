use highway::{HighwayHash, Key, PortableHash};

/// The key with which Redisson hashes values.
const KEY: Key = Key([
    0x9e37_79b9_7f4a_7c15,
    0xf39c_c060_5ced_c834,
    0x1082_276b_f3a2_7251,
    0xf86c_6a11_d0c1_8e95,
]);

/// The 128-bit HighwayHash of `text`, with both words big-endian.
pub(super) fn digest(text: &str) -> [u8; 16] {
    let [first, second] = PortableHash::new(KEY).hash128(text.as_bytes());
    (u128::from(first) << 64 | u128::from(second)).to_be_bytes()
}
