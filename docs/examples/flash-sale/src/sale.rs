//! One sale: the crowd's clicks, dealt to the workers as a load balancer would deal them.

use std::collections::BTreeMap;
use std::iter::repeat_n;

use anyhow::{Result, ensure};
use futures_util::future::try_join_all;

#[cfg(feature = "other-servers")]
use crate::other_servers::postgres;
use crate::stage::Stage;
use crate::strategy::Strategy;
use crate::tally::Tally;
use crate::workers::{Answer, next_answer};
use crate::{Options, database};

pub async fn run(stage: &mut Stage, options: &Options, strategy: Strategy) -> Result<Tally> {
    let database = database::create(&database::path(&stage.databases, strategy), strategy).await?;
    // The Java process comes last.
    let staff = if strategy.includes_java() {
        stage.workers.len()
    } else {
        options.processes as usize
    };
    try_join_all(
        stage.workers[..staff]
            .iter_mut()
            .map(|worker| worker.open(strategy)),
    )
    .await?;
    #[cfg(feature = "other-servers")]
    let postgres = match &stage.others {
        Some(servers) if strategy == Strategy::SelectForUpdate => {
            Some(postgres::create(&servers.postgres.url()).await?)
        }
        _ => None,
    };
    database::announce_sale(&database, options.stock, options.starts_in, options.lasts).await?;
    #[cfg(feature = "other-servers")]
    if let Some(postgres) = &postgres {
        postgres::copy_sale(&database, postgres).await?;
    }

    // Dealt in turn, so the two halves of a double click reach different processes together.
    let mut clicks = (1..=options.buyers)
        .flat_map(|user| repeat_n(user, if user % 5 == 0 { 2 } else { 1 }))
        .zip((0..staff).cycle());
    let (mut unanswered, mut ordered) = (0, 0);
    let mut refusals = BTreeMap::<String, u64>::new();
    loop {
        for (user, worker) in clicks.by_ref().take(options.at_once as usize - unanswered) {
            stage.workers[worker].click(user).await?;
            unanswered += 1;
        }
        if unanswered == 0 {
            break;
        }
        let answer = next_answer(&mut stage.workers).await?;
        unanswered -= 1;
        if let Answer::Refused(reason) = answer {
            *refusals.entry(reason).or_default() += 1;
            continue;
        }
        ordered += 1;
        if strategy.loses_a_master() && ordered == options.stock.div_ceil(3) {
            let (old, new) = stage.replace_first_master().await?;
            let sold = Tally::count(&database, strategy).await?.sold;
            ensure!(
                sold < options.stock.into(),
                "sold out before the master was replaced; raise --stock"
            );
            eprintln!(
                "{strategy}: {sold} sold; killed master {old} and started empty master {new}"
            );
        }
    }

    #[cfg(feature = "other-servers")]
    if let Some(postgres) = &postgres {
        postgres::copy_outcome(postgres, &database).await?;
    }

    let refusals: String = refusals
        .iter()
        .map(|(reason, count)| format!(", {count} {reason}"))
        .collect();
    eprintln!("{strategy}: {ordered} ordered{refusals}");
    Tally::count(&database, strategy).await
}
