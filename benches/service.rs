//! What the collector takes when idle and at full rate with 200 clients, and what `run` adds to a program.
//!
//! Usage: cargo bench --no-default-features --bench service [-- MINUTES FOLDER_OF_LOGS…]

#[path = "support/recordings.rs"]
#[allow(dead_code)]
mod recordings;
#[allow(dead_code, unused_imports)]
#[path = "../tests/end_to_end/support/mod.rs"]
mod support;

use std::cell::Cell;
use std::time::{Duration, Instant};

use recordings::{Recording, cpu_seconds, spread};
use support::*;

const CLIENTS: usize = 200;
const IDLE: Duration = Duration::from_secs(30);
const RUNS: usize = 41;

/// `VmRSS` is the memory now, and `VmHWM` the most so far.
fn mebibytes(pid: u32, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    status
        .lines()
        .find(|line| line.starts_with(field))
        .unwrap()
        .split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<f64>()
        .unwrap()
        / 1024.0
}

fn start_up() {
    let (sandbox, mut milliseconds) = (Sandbox::new(), [Vec::new(), Vec::new()]);
    for _ in 0..RUNS {
        for (times, mut command) in milliseconds.iter_mut().zip([sandbox.command("true"), sandbox.run(&[], "true")]) {
            let start = Instant::now();
            succeed(&mut command);
            times.push(start.elapsed().as_secs_f64() * 1000.0);
        }
    }
    let [bare, traced] = milliseconds.map(|times| spread(times, 1));
    println!("run -- true: {traced} ms; bare: {bare} ms");
}

async fn idle(title: &str, pid: u32) {
    let before = cpu_seconds(pid);
    tokio::time::sleep(IDLE).await;
    let percent = 100.0 * (cpu_seconds(pid) - before) / IDLE.as_secs_f64();
    let [all, own] = ["VmRSS", "RssAnon"].map(|field| mebibytes(pid, field));
    println!("{title}: {all:.1} MiB, of which {own:.1} are not files' pages; {percent:.2}% of a core");
}

#[tokio::main]
async fn main() {
    start_up();
    let minutes = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(2);
    let (sandbox, recordings, sent) = (Sandbox::new(), Recording::all().await, Cell::new(0));
    let collector = Collector::start_with(&sandbox, free_port(), |command| command.args(["--retention-size", "2GiB"]));
    let pid = collector.server.pid();
    idle("idle", pid).await;

    let client = async |number: usize| loop {
        recordings[number % recordings.len()]
            .replay(&collector.endpoint, |launches| sent.set(sent.get() + launches))
            .await;
    };
    let watch = async {
        for minute in 1..=minutes {
            let (mut memory, start) = (Vec::new(), Instant::now());
            while start.elapsed() < Duration::from_secs(60) {
                tokio::time::sleep(Duration::from_millis(200)).await;
                memory.push(mebibytes(pid, "VmRSS"));
            }
            let rate = sent.take() as f64 / start.elapsed().as_secs_f64();
            println!(
                "minute {minute} with {CLIENTS} clients: {} MiB at {rate:.0} launches a second",
                spread(memory, 0)
            );
        }
    };
    tokio::select! { _ = futures::future::join_all((0..CLIENTS).map(client)) => {}, () = watch => {} }
    println!("at most {:.0} MiB", mebibytes(pid, "VmHWM"));
    // Memory goes back at the next upkeep.
    tokio::time::sleep(Duration::from_secs(40)).await;
    idle("idle again, with a full store", pid).await;
}
