//! The benchmark's command.

use clap::{Parser, Subcommand};
use lock_bench::{driver, worker};

#[derive(Parser)]
#[command(about)]
struct Arguments {
    #[command(flatten)]
    options: driver::Options,
    #[command(subcommand)]
    role: Option<Role>,
}

#[derive(Subcommand)]
enum Role {
    #[command(hide = true)]
    Worker(worker::Options),
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    match arguments.role {
        Some(Role::Worker(options)) => worker::serve(options, || 0).await,
        None => driver::run(arguments.options).await,
    }
}
