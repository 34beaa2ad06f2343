use std::collections::HashMap;

use testkit::Redis;
use testkit::redis::FromRedisValue;

const ATTEMPTS: usize = 5;

/// Commands that are safe to repeat, for servers whose clients a sentinel may disconnect at any time.
pub trait Persistent {
    async fn ask<T: FromRedisValue>(&self, command: &[&str]) -> T;

    /// The fields of one section of `INFO`.
    async fn report(&self, section: &str) -> HashMap<String, String> {
        let text: String = self.ask(&["INFO", section]).await;
        let fields = text.lines().filter_map(|line| line.split_once(':'));
        fields
            .map(|(field, value)| (field.into(), value.into()))
            .collect()
    }
}

impl Persistent for Redis {
    async fn ask<T: FromRedisValue>(&self, command: &[&str]) -> T {
        for _ in 1..ATTEMPTS {
            if let Ok(reply) = self.try_query(command).await {
                return reply;
            }
        }
        self.query(command).await
    }
}
