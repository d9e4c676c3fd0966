//! The time to record a launch with four arguments, beside a clock read and a buffered log line.
//!
//! Usage: cargo bench -p launchtrace-recorder --bench record [-- CORE...]
//!
//! Each core, up to eight, gets a thread. Rounds of the first thread alone alternate with rounds of all.

use std::hint::black_box;
use std::io::{BufWriter, Write};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Instant;

use launchtrace_recorder::spool::Spool;
use launchtrace_recorder::{self as recorder, *};

const ROUNDS: usize = 101;
/// Each thread's calls in a round. Eight threads' launches fit in the spool, so none is dropped.
const CALLS: u64 = 6_000;

/// Makes a round's calls, and gives the nanoseconds for each.
type Case<'a> = &'a (dyn Fn() -> f64 + Sync);

fn time(call: impl Fn(u64)) -> f64 {
    let start = Instant::now();
    (0..CALLS).for_each(|n| call(black_box(n)));
    start.elapsed().as_nanos() as f64 / CALLS as f64
}

fn pin_this_thread(core: usize) {
    let thread = std::fs::read_link("/proc/thread-self").unwrap();
    let pinned = Command::new("taskset").args(["-pc", &core.to_string()]).arg(thread.file_name().unwrap()).output();
    assert!(pinned.unwrap().status.success(), "core {core} cannot be used");
}

/// Gives the mean of the threads' times, by case, by number of threads and by round.
fn measure(cases: &[Case<'_>], cores: &[usize], counts: &[usize], between: impl Fn()) -> Vec<Vec<Vec<f64>>> {
    let mut samples = vec![vec![Vec::new(); counts.len()]; cases.len()];
    std::thread::scope(|scope| {
        let start_thread = |core: usize| {
            let ((ask, asked), (answer, answers)) = (mpsc::channel::<(usize, Arc<AtomicUsize>)>(), mpsc::channel());
            scope.spawn(move || {
                pin_this_thread(core);
                for (case, absent) in asked {
                    // A round is too short for a barrier that sleeps: the threads would not overlap.
                    absent.fetch_sub(1, Relaxed);
                    while absent.load(Relaxed) > 0 {
                        std::hint::spin_loop();
                    }
                    answer.send(cases[case]()).unwrap();
                }
            });
            (ask, answers)
        };
        let threads: Vec<_> = cores.iter().copied().map(start_thread).collect();
        for case in (0..ROUNDS).flat_map(|_| 0..cases.len()) {
            for (&count, times) in counts.iter().zip(&mut samples[case]) {
                let absent = Arc::new(AtomicUsize::new(count));
                threads[..count].iter().for_each(|(ask, _)| ask.send((case, absent.clone())).unwrap());
                let total: f64 = threads[..count].iter().map(|(_, answers)| answers.recv().unwrap()).sum();
                times.push(total / count as f64);
                between();
            }
        }
    });
    samples
}

fn main() {
    let mut cores: Vec<usize> = std::env::args().filter_map(|word| word.parse().ok()).collect();
    if cores.is_empty() {
        cores.push(0);
    }
    assert!(recorder::is_recording(), "no spool could be made");
    let path = config::spool_dir().join(spool::own_file_name(recorder::process_id().unwrap()));
    let spool = Spool::claim(&path).unwrap().expect("a collector has taken the spool");
    let kernel =
        recorder::kernel(&Kernel { api: Api::Cuda, backend: None, name: "axpy", label: None, parameters: &[] });
    let record = |n: u64| {
        let (factor, count) = (2.5f32.to_ne_bytes(), (n as u32).to_ne_bytes());
        let (x, y) = (Argument::Pointer(0x7000_0000 + n), Argument::Pointer(0x7100_0000 + n));
        let geometry = Geometry { dimensions: 1, global: Some([n, 1, 1]), local: Some([128, 1, 1]), offset: [0; 3] };
        let launch = Launch::new(kernel, QueueId(1), geometry);
        let arguments = [Argument::Scalar(&factor), x, y, Argument::Scalar(&count)];
        recorder::launch(black_box(&launch), black_box(&arguments[..]).iter().copied())
    };
    let log = Mutex::new(BufWriter::new(std::fs::File::create("/dev/null").unwrap()));
    let log_line = |n: u64| {
        let (now, x, y) = (now_ns(), 0x7000_0000 + n, 0x7100_0000 + n);
        writeln!(log.lock().unwrap(), "{now} axpy {n}x1x1 128x1x1 {} {x:#x} {y:#x} {n}", black_box(2.5)).unwrap();
    };

    let names = ["launch", "launch and its ending", "peer: one clock read", "peer: a buffered log line"];
    let cases: [Case<'_>; 4] = [
        &|| time(|n| _ = record(n)),
        &|| time(|n| recorder::end(record(n), black_box(&Ending::timed(Times::default())))),
        &|| time(|_| _ = black_box(now_ns())),
        &|| time(log_line),
    ];
    let empty_spool = || {
        let pass = spool.read(false, usize::MAX);
        assert_eq!(pass.losses, spool::Losses::default());
        spool.advance(&pass.advance, 1);
    };
    let mut counts = vec![1, cores.len()];
    counts.dedup();
    let samples = measure(&cases, &cores, &counts, empty_spool);
    std::fs::remove_file(path).unwrap();
    println!("ns a call on each thread: median (10th to 90th percentile) of {ROUNDS} rounds");
    for (name, by_count) in names.into_iter().zip(samples) {
        for (count, mut times) in counts.iter().zip(by_count) {
            times.sort_by(f64::total_cmp);
            let [low, median, high] = [1, 5, 9].map(|tenths| times[ROUNDS * tenths / 10]);
            println!("{name:26} {count} at once {median:6.1} ({low:.1} to {high:.1})");
        }
    }
}
