//! Read-only SQL over a snapshot of the store. This is the only crate that needs DataFusion.

mod output;
mod table;

use std::io::Write;
use std::sync::Arc;

use anyhow::Result;
use datafusion::execution::object_store::DefaultObjectStoreRegistry;
use datafusion::execution::object_store::{ObjectStoreRegistry, ObjectStoreUrl};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use launchtrace_store::{Snapshot, Table};

pub use output::Format;

/// A longer query is refused: planning time grows faster than its length.
const MAX_SQL_BYTES: usize = 64 << 10;

/// Runs one `SELECT` and writes its rows to `out`.
pub async fn query(snapshot: Snapshot, sql: &str, format: Format, out: impl Write) -> Result<()> {
    anyhow::ensure!(sql.len() <= MAX_SQL_BYTES, "the query has {} bytes, and the limit is {MAX_SQL_BYTES}", sql.len());
    // With no object store, no statement can name a file.
    let no_files = DefaultObjectStoreRegistry::new();
    no_files.deregister_store(ObjectStoreUrl::local_filesystem().as_ref())?;
    let runtime = RuntimeEnvBuilder::new().with_object_store_registry(Arc::new(no_files)).build_arc()?;
    let context = SessionContext::new_with_config_rt(SessionConfig::new().with_information_schema(true), runtime);
    let partitions = context.state().config().target_partitions();
    for table in Table::ALL {
        context.register_table(table.name(), Arc::new(table::StoredTable::new(&snapshot, table, partitions)?))?;
    }
    let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
    let rows = async { context.sql_with_options(sql, read_only).await?.execute_stream().await };
    // DataFusion's errors repeat their causes' text, so only the outermost is kept.
    async { output::write(rows.await?, format, out).await }.await.map_err(|error| anyhow::anyhow!("{error}"))
}
