//! Reads files of a bounded size.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::problem::{Place, Problem};

pub(super) const MAX_BYTES: usize = 1 << 20;
const TOO_LARGE: &str = "it is larger than 1 MiB";

pub(super) fn check_size(bytes: usize, place: &Place) -> Result<(), Problem> {
    match bytes {
        ..=MAX_BYTES => Ok(()),
        _ => Err(place.problem(TOO_LARGE)),
    }
}

/// Reads a file that a configuration leads to. A pipe or a device might never end, or never open.
pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    match path.metadata()?.is_file() {
        true => read_any(path),
        false => Err(io::Error::other("it is not a regular file")),
    }
}

/// Reads the file that the caller has named, which may be a pipe.
pub(super) fn read_named(path: &Path) -> Result<Vec<u8>, Problem> {
    read_any(path).map_err(|error| Problem::of_file(path, error))
}

fn read_any(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(MAX_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    match bytes.len() {
        ..=MAX_BYTES => Ok(bytes),
        _ => Err(io::Error::other(TOO_LARGE)),
    }
}

/// As in Java, a byte that is not UTF-8 is replaced, which does no harm in a comment.
pub(super) fn text(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// The path in a `file:` URL. Java takes `file:certs/ca.pem` to be relative to the working directory.
pub(super) fn path_of_url(url: &str) -> Option<PathBuf> {
    match url.strip_prefix("file:")? {
        absolute if absolute.starts_with('/') => url::Url::parse(url).ok()?.to_file_path().ok(),
        relative => Some(relative.into()),
    }
}
