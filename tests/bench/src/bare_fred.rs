//! fred as the library uses it, with nothing around it.

use anyhow::Result;
use fred::prelude::{Builder, Client, ClientLike, Config};
use fred::types::{ClusterHash, CustomCommand, Resp3Frame};
use redis::{Arg, Cmd, Value};

pub(crate) struct BareFred(Client);

impl BareFred {
    pub(crate) async fn connect(url: &str) -> Result<Self> {
        let client = Builder::from_config(Config::from_url(url)?)
            .with_connection_config(|connection| connection.tcp.nodelay = Some(true))
            .build()?;
        client.init().await?;
        Ok(Self(client))
    }

    /// Sends a WAIT, a ROLE or an EVALSHA.
    pub(crate) async fn send(&self, command: &Cmd) -> Result<Value> {
        let mut words = command.args_iter().filter_map(|word| match word {
            Arg::Simple(word) => Some(word),
            Arg::Cursor => None,
        });
        let name = match words.next() {
            Some(b"WAIT") => "WAIT",
            Some(b"ROLE") => "ROLE",
            _ => "EVALSHA",
        };
        let args = Vec::from_iter(words.map(fred::types::Value::from));
        let command = CustomCommand::new_static(name, ClusterHash::Random, false);
        Ok(value_of(self.0.custom_raw(command, args).await?))
    }
}

fn value_of(frame: Resp3Frame) -> Value {
    match frame {
        Resp3Frame::Number { data, .. } => Value::Int(data),
        Resp3Frame::Array { data, .. } => Value::Array(data.into_iter().map(value_of).collect()),
        Resp3Frame::BlobString { data, .. } => Value::BulkString(data.into()),
        other => Value::SimpleString(format!("{other:?}")),
    }
}
