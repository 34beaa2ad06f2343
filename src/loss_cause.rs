use std::fmt;

/// Why a hold has ended, from [`Error::loss_cause`](crate::Error::loss_cause). A
/// [`MultiLock`](crate::MultiLock) gives the cause of a member that it could not do without.
///
/// ```no_run
/// # async fn rebuild_index() {}
/// # async fn example(guard: redisson_locks::Guard) {
/// use redisson_locks::LossCause;
///
/// if let Err(error) = guard.run_until_lost(rebuild_index()).await {
///     match error.loss_cause() {
///         Some(LossCause::Closed) => println!("shutting down"),
///         Some(LossCause::LeaseEnded | LossCause::RenewalCapped) => println!("the work is too slow"),
///         _ => eprintln!("{error}"),
///     }
/// }
/// # }
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum LossCause {
    /// A [fixed lease](crate::Lock::with_lease) ran out.
    LeaseEnded,
    /// Redis confirmed no renewal in time.
    RenewalFailed,
    /// The hold reached the [cap on renewal](crate::ClientBuilder::renewal_cap), and its last lease ran out.
    RenewalCapped,
    /// The master may have been replaced by a server that lacks the hold.
    MasterInDoubt,
    /// Redis no longer has the hold: it was forced open, evicted, or lost in a restart or a failover.
    Gone,
    /// The client was closed, or its runtime has shut down.
    Closed,
    /// The hold's last guard went before a re-entry or an extension could use it.
    Released,
}

impl LossCause {
    pub(crate) fn label(self) -> &'static str {
        match self {
            Self::LeaseEnded => "lease_ended",
            Self::RenewalFailed => "renewal_failed",
            Self::RenewalCapped => "renewal_capped",
            Self::MasterInDoubt => "master_in_doubt",
            Self::Gone => "gone",
            Self::Closed => "closed",
            Self::Released => "released",
        }
    }
}

impl fmt::Display for LossCause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::LeaseEnded => "its lease ended",
            Self::RenewalFailed => "no renewal was confirmed before its lease ended",
            Self::RenewalCapped => "it reached the cap on renewal, and its last lease ended",
            Self::MasterInDoubt => {
                "another server may be the master now, and may not have the hold"
            }
            Self::Gone => "Redis no longer has the hold",
            Self::Closed => "the client was closed, which ends renewal but frees no lock",
            Self::Released => "it has been released",
        })
    }
}
