use super::Engine;
use crate::Result;

pub(super) const MAX_NAME_BYTES: usize = 4096;

impl Engine {
    /// Refuses a name that cannot be used, or a client that cannot be, before anything is written.
    /// The `channel` stands for all the names derived from this one, since they share a cluster slot.
    pub(crate) fn admit(&self, name: &str, channel: impl FnOnce() -> Option<String>) -> Result<()> {
        if name.is_empty() {
            return Err(self.invalid(name, "the name is empty"));
        }
        if name.len() > MAX_NAME_BYTES {
            return Err(self.invalid(
                name,
                format!(
                    "the name has {} bytes, and the limit is {MAX_NAME_BYTES}",
                    name.len()
                ),
            ));
        }
        if let Some(stray) = self.transport.outside_slot_of(name, channel) {
            let cause = format!(
                "{stray:?} falls in another cluster slot: braces in a name must form a hash tag"
            );
            return Err(self.invalid(name, cause));
        }
        if self.closed.is_cancelled() {
            return Err(self.closed(name));
        }
        Ok(())
    }
}
