//! The keys of one name, in a form that does not depend on who wrote them or when.

use std::collections::HashMap;
use testkit::Redis;

const DUMP: &str = include_str!("dump.lua");

pub struct Keys<'a> {
    pub master: &'a Redis,
    pub name: String,
    /// What each owner of the client begins with.
    client: String,
    /// The actor behind each owner's number: the one after whose step it first showed.
    actors: HashMap<String, usize>,
}

impl<'a> Keys<'a> {
    pub fn new(master: &'a Redis, name: String, client_id: &str) -> Self {
        let (client, actors) = (format!("{client_id}:"), HashMap::new());
        Self {
            master,
            name,
            client,
            actors,
        }
    }

    pub async fn read(&mut self, actor: usize) -> Vec<String> {
        let lines: Vec<String> = self.master.query(&["EVAL", DUMP, "0", &self.name]).await;
        let mut lines: Vec<_> = lines
            .iter()
            .filter(|line| !line.starts_with("redisson_unlock_latch"))
            .map(|line| self.normalise(line, actor))
            .collect();
        lines.sort();
        lines
    }

    fn normalise(&mut self, line: &str, actor: usize) -> String {
        let line = line.replace(&self.name, "NAME");
        let mut parts = line.split(&self.client);
        let mut normal = parts.next().unwrap().to_owned();
        for part in parts {
            let rest = part.trim_start_matches(|next: char| next.is_ascii_digit());
            let number = &part[..part.len() - rest.len()];
            let actor = self.actors.entry(number.into()).or_insert(actor);
            normal += &format!("ACTOR{actor}{rest}");
        }
        normal
    }
}
