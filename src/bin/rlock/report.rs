//! What one server has for one lock, as table rows and as JSON.

use std::time::Duration;

use redisson_locks::{Client, LockStatus};
use serde_json::{Value, json};

use crate::kind::Kind;
use crate::output;

pub struct Report {
    server: String,
    status: LockStatus,
    /// Whether Redis has the holders' counts.
    counted: bool,
}

impl Report {
    pub fn new(client: &Client, status: LockStatus, kind: Option<Kind>) -> Self {
        Self {
            server: client.server(),
            status,
            counted: kind != Some(Kind::SetNx),
        }
    }

    fn to_json(&self) -> Value {
        let holders = self.status.holders.iter().map(|holder| {
            json!({
                "access": holder.access.to_string(),
                "owner": holder.owner,
                "count": self.counted.then_some(holder.count),
            })
        });
        json!({
            "server": self.server,
            "name": self.status.key,
            "locked": self.status.is_locked(),
            "holders": holders.collect::<Value>(),
            "ttl_ms": self.status.ttl.and_then(|ttl| u64::try_from(ttl.as_millis()).ok()),
        })
    }

    fn rows(&self) -> Vec<[String; 6]> {
        let row = |state: &str, owner: &str, count: &str, time_left: &str| {
            [
                &self.server,
                &self.status.key,
                state,
                owner,
                count,
                time_left,
            ]
            .map(String::from)
        };
        if !self.status.is_locked() {
            return vec![row("free", "-", "-", "-")];
        }
        let time_left = self.status.ttl.map_or("no expiry".into(), time_left);
        let rows = self.status.holders.iter().map(|holder| {
            let count = match self.counted {
                true => holder.count.to_string(),
                false => "-".into(),
            };
            row(
                &holder.access.to_string(),
                &holder.owner,
                &count,
                &time_left,
            )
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

fn time_left(ttl: Duration) -> String {
    match ttl.as_secs() {
        0..60 => format!("{:.1}s", ttl.as_secs_f64()),
        seconds => humantime::format_duration(Duration::from_secs(seconds)).to_string(),
    }
}
