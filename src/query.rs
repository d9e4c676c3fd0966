//! `launchtrace query`

use anyhow::Result;

use crate::options;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Table,
    /// One array of objects
    Json,
    Csv,
}

#[derive(clap::Args)]
pub struct Args {
    /// One SELECT statement. `SHOW TABLES` and `DESCRIBE launches` work too
    sql: String,
    #[arg(long, value_enum, default_value = "table")]
    format: Format,
    /// Show only this run in every table
    #[arg(long, value_name = "ID|NAME|latest")]
    run: Option<String>,
    #[command(flatten)]
    store: options::Store,
}

#[cfg(feature = "sql")]
pub fn run(args: Args) -> Result<()> {
    let mut snapshot = launchtrace_store::Snapshot::open(&args.store.dir()?)?;
    args.run.map(|run| snapshot.keep_run(&run)).transpose()?;
    let format = match args.format {
        Format::Table => launchtrace_sql::Format::Table,
        Format::Json => launchtrace_sql::Format::Json,
        Format::Csv => launchtrace_sql::Format::Csv,
    };
    crate::child::die_of_broken_pipes();
    let out = std::io::BufWriter::new(std::io::stdout().lock());
    tokio::runtime::Runtime::new()?.block_on(launchtrace_sql::query(snapshot, &args.sql, format, out))
}

#[cfg(not(feature = "sql"))]
pub fn run(_: Args) -> Result<()> {
    anyhow::bail!("this build has no SQL: `cargo install --locked --path .` in the checkout makes one that has")
}
