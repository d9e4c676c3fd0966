//! The `launchtrace` command: one module for each subcommand.

mod child;
mod collector;
#[cfg(feature = "demo")]
mod demo_program;
mod doctor;
mod env;
mod hooks;
mod job;
mod library;
mod options;
mod query;
mod run;
mod ship;

use std::io::IsTerminal;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

/// An always-on flight recorder for GPU kernel launches.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Trace a program and its descendants, and print a summary
    Run(run::Args),
    /// Trace a built-in wgpu program
    Demo(run::Options),
    /// Take launches over gRPC and from the spool folder, store them, and forward them as spans
    Collector(collector::Args),
    /// Ship a spool folder, as a sidecar or after the fact
    Ship(ship::Args),
    /// Run read-only SQL over the store
    Query(query::Args),
    /// Print the `export` lines that hook a program without `run`
    Env(env::Args),
    /// Say which APIs and devices can be traced here, and what is missing
    Doctor(doctor::Args),
    #[command(hide = true)]
    DemoProgram,
    #[command(hide = true)]
    Probe { api: String },
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    if matches!(command, Command::DemoProgram | Command::Doctor(_)) {
        child::quieten_wayland();
    }
    let level = if matches!(command, Command::Collector(_)) { "info" } else { "warn" };
    let filter = EnvFilter::try_from_env("LAUNCHTRACE_LOG").unwrap_or_else(|_| format!("launchtrace={level}").into());
    let logs = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).with_writer(std::io::stderr);
    logs.with_ansi(std::io::stderr().is_terminal()).log_internal_errors(false).init();
    dispatch(command).unwrap_or_else(|error| {
        say(format_args!("{error:#}"));
        ExitCode::FAILURE
    })
}

fn dispatch(command: Command) -> Result<ExitCode> {
    let done = |()| ExitCode::SUCCESS;
    match command {
        Command::Run(args) => run::run(args),
        Command::Demo(options) => {
            let command = vec![std::env::current_exe()?.into(), "demo-program".into()];
            run::run(run::Args { options, command })
        }
        Command::Collector(args) => collector::run(args).map(done),
        Command::Ship(args) => ship::run(args).map(done),
        Command::Query(args) => query::run(args).map(done),
        Command::Env(args) => env::run(args).map(done),
        Command::Doctor(args) => doctor::run(args),
        Command::Probe { api } => doctor::self_test::probe(&api),
        #[cfg(feature = "demo")]
        Command::DemoProgram => demo_program::run().map(done),
        #[cfg(not(feature = "demo"))]
        Command::DemoProgram => anyhow::bail!("this build has no demo: build it with the feature `demo`"),
    }
}

/// Writes a line to stderr. A closed stderr must not change how the command ends.
fn say(message: impl std::fmt::Display) {
    use std::io::Write;
    let _ = writeln!(std::io::stderr(), "launchtrace: {message}");
}
