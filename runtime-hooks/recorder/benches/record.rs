//! The time to record a launch with four arguments, beside a clock read and a buffered log line.
//!
//! Usage: cargo bench -p launchtrace-recorder [-- THREADS]

use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::sync::{Barrier, Mutex};
use std::time::Instant;

use launchtrace_recorder::spool::Spool;
use launchtrace_recorder::{self as recorder, *};

const ROUNDS: usize = 201;
/// All threads' launches in a round. They fit in the spool, so none is dropped.
const LAUNCHES: u64 = 48_000;

/// Nanoseconds for each call, on the slowest thread.
fn time(threads: u64, call: impl Fn(u64) + Sync) -> f64 {
    let (calls, together) = (LAUNCHES / threads, Barrier::new(threads as usize));
    let one_thread = || {
        together.wait();
        let start = Instant::now();
        (0..calls).for_each(|n| call(black_box(n)));
        start.elapsed().as_nanos() as f64 / calls as f64
    };
    std::thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|_| scope.spawn(one_thread)).collect();
        running.into_iter().map(|thread| thread.join().unwrap()).fold(0.0, f64::max)
    })
}

fn main() {
    let threads = std::env::args().find_map(|word| word.parse().ok()).unwrap_or(1);
    assert!(recorder::is_recording(), "no spool could be made");
    let path = config::spool_dir().join(spool::own_file_name(recorder::process_id().unwrap()));
    let spool = Spool::claim(&path).unwrap().expect("a collector has taken the spool");
    let kernel =
        recorder::kernel(&Kernel { api: Api::Cuda, backend: None, name: "axpy", label: None, parameters: &[] });
    let record = |n: u64| {
        let (factor, count) = (2.5f32.to_ne_bytes(), (n as u32).to_ne_bytes());
        let (x, y) = (Argument::Pointer(0x7000_0000 + n), Argument::Pointer(0x7100_0000 + n));
        let geometry = Geometry { dimensions: 1, global: Some([n, 1, 1]), local: Some([128, 1, 1]), offset: [0; 3] };
        let launch = Launch {
            kernel,
            queue: QueueId(1),
            geometry,
            waits_for: &[],
            scope: None,
            label: TextId::NONE,
            resources: None,
        };
        let arguments = [Argument::Scalar(&factor), x, y, Argument::Scalar(&count)];
        recorder::launch(black_box(&launch), black_box(&arguments[..]).iter().copied())
    };
    let log = Mutex::new(BufWriter::new(tempfile::tempfile().unwrap()));
    let log_line = |n: u64| {
        let (now, x, y) = (now_ns(), 0x7000_0000 + n, 0x7100_0000 + n);
        writeln!(log.lock().unwrap(), "{now} axpy {n}x1x1 128x1x1 {} {x:#x} {y:#x} {n}", black_box(2.5)).unwrap();
    };

    let names = ["launch", "launch and its ending", "peer: one clock read", "peer: a buffered log line"];
    let mut samples = names.map(|_| Vec::new());
    let empty_spool = || {
        let pass = spool.read(false, usize::MAX);
        assert_eq!(pass.losses, spool::Losses::default());
        spool.advance(&pass.advance, 1);
    };
    for _ in 0..ROUNDS {
        samples[0].push(time(threads, |n| _ = record(n)));
        empty_spool();
        samples[1].push(time(threads, |n| recorder::end(record(n), black_box(&Ending::timed(Times::default())))));
        empty_spool();
        samples[2].push(time(threads, |_| _ = black_box(now_ns())));
        samples[3].push(time(threads, log_line));
    }
    std::fs::remove_file(path).unwrap();
    println!("ns a call on each of {threads} threads: median (10th to 90th percentile) of {ROUNDS} rounds");
    for (name, mut times) in names.into_iter().zip(samples) {
        times.sort_by(f64::total_cmp);
        println!("{name:26} {:6.1} ({:.1} to {:.1})", times[ROUNDS / 2], times[ROUNDS / 10], times[ROUNDS * 9 / 10]);
    }
}
