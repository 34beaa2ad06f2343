//! What one server has for one lock, as table rows and as JSON.

use std::time::Duration;

use redisson_locks::{Access, Client, FoundLock, Holder};
use serde_json::{Value, json};

use crate::output;

pub struct Report {
    pub server: String,
    pub name: String,
    pub holders: Vec<(Access, Holder)>,
    /// Whether Redis has the holders' counts.
    pub counted: bool,
    pub ttl: Option<Duration>,
}

impl Report {
    pub fn free(client: &Client, name: &str) -> Self {
        Self {
            server: client.server(),
            name: name.into(),
            holders: Vec::new(),
            counted: true,
            ttl: None,
        }
    }

    pub fn found(client: &Client, lock: FoundLock) -> Self {
        Self {
            holders: lock.holders,
            ttl: lock.ttl,
            ..Self::free(client, &lock.name)
        }
    }

    fn to_json(&self) -> Value {
        let holders = self.holders.iter().map(|(access, holder)| {
            json!({
                "access": label(*access),
                "owner": holder.owner,
                "count": self.counted.then_some(holder.count),
            })
        });
        json!({
            "server": self.server,
            "name": self.name,
            "locked": !self.holders.is_empty(),
            "holders": holders.collect::<Value>(),
            "ttl_ms": self.ttl.and_then(|ttl| u64::try_from(ttl.as_millis()).ok()),
        })
    }

    fn rows(&self) -> Vec<[String; 6]> {
        let row = |state: &str, owner: &str, count: &str, time_left: &str| {
            [&self.server, &self.name, state, owner, count, time_left].map(String::from)
        };
        if self.holders.is_empty() {
            return vec![row("free", "-", "-", "-")];
        }
        let time_left = self.ttl.map_or("no expiry".into(), time_left);
        let rows = self.holders.iter().map(|(access, holder)| {
            let count = match self.counted {
                true => holder.count.to_string(),
                false => "-".into(),
            };
            row(label(*access), &holder.owner, &count, &time_left)
        });
        rows.collect()
    }
}

pub fn json(reports: &[Report]) -> String {
    output::json(&reports.iter().map(Report::to_json).collect())
}

/// Has a row for each holder.
pub fn table(reports: &[Report], names_servers: bool) -> String {
    if reports.is_empty() {
        return String::new();
    }
    let heading = ["SERVER", "NAME", "STATE", "OWNER", "COUNT", "TIME LEFT"].map(String::from);
    let rows = std::iter::once(heading).chain(reports.iter().flat_map(Report::rows));
    let rows = rows.map(|row| row.into_iter().skip(usize::from(!names_servers)).collect());
    output::table(&rows.collect::<Vec<_>>())
}

fn label(access: Access) -> &'static str {
    match access {
        Access::Exclusive => "exclusive",
        Access::Write => "write",
        Access::Read => "read",
    }
}

fn time_left(ttl: Duration) -> String {
    match ttl.as_secs() {
        0..60 => format!("{:.1}s", ttl.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
