//! `launchtrace collector`

use std::sync::Arc;

use anyhow::{Context, Result};
use launchtrace_collector::Collector;
use launchtrace_shipper::{Orphans, Shipper};
use tokio::net::TcpListener;

use crate::options;

#[derive(clap::Args)]
pub struct Args {
    /// The address for gRPC
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7317")]
    listen: String,
    /// The address for /metrics, /healthz and /readyz
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7318")]
    http: String,
    #[command(flatten)]
    store: options::Store,
    #[command(flatten)]
    spool: options::SpoolDir,
    #[command(flatten)]
    drain: options::Drain,
    #[command(flatten)]
    spans: options::Spans,
}

async fn bind(option: &str, address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address} ({option})"))
}

pub fn run(args: Args) -> Result<()> {
    options::runtime()?.block_on(async {
        let stop = options::stop_requested()?;
        let (grpc, http) = (bind("--listen", &args.listen).await?, bind("--http", &args.http).await?);
        let (store, spool_dir) = (args.store.dir()?, args.spool.dir()?);
        let mut collector = Collector::start(&store, args.spans.forwarding()?).context("cannot start the collector")?;
        launchtrace_recorder::spool::make_private_dir(&spool_dir)
            .with_context(|| format!("cannot use the spool folder {}", spool_dir.display()))?;
        tracing::info!(grpc = %grpc.local_addr()?, http = %http.local_addr()?, ?store, ?spool_dir, "listening");
        if !grpc.local_addr()?.ip().is_loopback() {
            tracing::warn!("whoever can reach {} can write to the store", args.listen);
        }
        collector.serve_grpc(grpc);
        collector.serve_http(http);
        let mut shipper = Shipper::new(spool_dir, Orphans::Take, collector.local_channel(), Arc::new(()));
        tokio::select! { _ = shipper.watch() => {}, () = stop => {} }
        tracing::info!("stopping");
        let _ = tokio::time::timeout(args.drain.drain_timeout, shipper.drain_dead()).await;
        drop(shipper);
        args.drain.stop(collector).await
    })
}
