//! Finds and frees locks whose kind the caller does not know.

use futures_util::future::join_all;

use super::Engine;
use crate::protocol::any::{self, AnyHolders};
use crate::transport::FailureKind;
use crate::{Error, LockStatus, Result};

impl Engine {
    pub(crate) async fn inspect(&self, name: &str) -> Result<LockStatus> {
        self.admit(name, || None)?;
        let holds = self
            .query(name, any::inspect(name), AnyHolders::read)
            .await?;
        Ok(LockStatus::new(name, holds.ttl, holds.holders))
    }

    pub(crate) async fn find_locks(&self, pattern: &str) -> Result<Vec<LockStatus>> {
        self.admit(pattern, || None)?;
        self.until_closed(pattern, self.scan_locks(pattern)).await?
    }

    async fn scan_locks(&self, pattern: &str) -> Result<Vec<LockStatus>> {
        let mut scan = self
            .transport
            .scan_hashes(pattern)
            .await
            .map_err(Error::redis)?;
        let mut found = Vec::new();
        while let Some(names) = scan.next_page().await.map_err(Error::redis)? {
            let requests = names.iter().map(|name| any::inspect(name)).collect();
            let outcomes = self.transport.call_all(requests, self.transport.deadline());
            for (name, outcome) in names.into_iter().zip(join_all(outcomes).await) {
                match self.read(outcome, AnyHolders::read) {
                    Ok(holds) => found.push(LockStatus::new(&name, holds.ttl, holds.holders)),
                    Err(failure) if failure.kind == FailureKind::WrongType => {}
                    Err(failure) => return Err(self.failed(&name, &failure)),
                }
            }
        }
        found.retain(LockStatus::is_locked);
        found.sort_by(|a, b| a.key.cmp(&b.key));
        found.dedup_by(|a, b| a.key == b.key);
        Ok(found)
    }

    pub(crate) async fn force_unlock(&self, name: &str) -> Result<bool> {
        self.admit(name, || Some(any::channel(name)))?;
        self.force(name, any::force_unlock(name)).await
    }
}
