//! One Rust process of the shop. `workers.rs` describes the lines that it reads and writes.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use redisson_locks::Client;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::database;
use crate::order::{Refusal, Shop};
use crate::order_ids::OrderIds;
use crate::strategy::{Locks, Strategy};

#[derive(clap::Args)]
pub struct Args {
    name: String,
    databases: PathBuf,
    counter: String,
    first_master: String,
    second_master: String,
    third_master: String,
}

pub async fn serve(args: Args) -> Result<()> {
    let ids = OrderIds::connect(&args.counter)?;
    let locks = Arc::new(Locks {
        masters: [
            Client::connect(&args.first_master).await?,
            Client::connect(&args.second_master).await?,
            Client::connect(&args.third_master).await?,
        ],
        in_process: Default::default(),
        #[cfg(feature = "other-servers")]
        others: Default::default(),
    });

    let mut sale = None;
    let mut requests = BufReader::new(tokio::io::stdin()).lines();
    while let Some(request) = requests.next_line().await? {
        match request.split_once(' ') {
            Some(("open", strategy)) => {
                let strategy = Strategy::from_str(strategy, false).map_err(anyhow::Error::msg)?;
                // Connects before the sale's clock starts.
                #[cfg(feature = "other-servers")]
                if strategy.needs_other_servers() {
                    locks.others().await?;
                }
                let shop = Shop {
                    database: database::open(&database::path(&args.databases, strategy)).await?,
                    ids: ids.clone(),
                    name: args.name.clone(),
                };
                sale = Some((strategy, Arc::new(shop)));
                answer("ready");
            }
            Some(("click", user)) => {
                let (strategy, shop) = sale.clone().context("a click came before any sale")?;
                tokio::spawn(answer_click(strategy, shop, locks.clone(), user.parse()?));
            }
            _ => bail!("unknown request {request:?}"),
        }
    }

    // Releases that are still on their way need the runtime, which ends with `main`.
    for master in &locks.masters {
        master.close().await;
    }
    Ok(())
}

async fn answer_click(strategy: Strategy, shop: Arc<Shop>, locks: Arc<Locks>, user: u32) {
    answer(&match strategy.buy(&shop, &locks, user).await {
        Ok(()) => "ordered".into(),
        Err(reason) if reason.is::<Refusal>() => format!("refused {reason}"),
        Err(error) => format!("failed {error:#}"),
    });
}

fn answer(line: &str) {
    // If nobody is listening, the input has closed too, and that ends this process.
    let _ = writeln!(std::io::stdout(), "{line}");
}
