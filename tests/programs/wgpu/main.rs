//! wgpu programs for the end-to-end tests: `wgpu_programs NAME [--alone]`.
//!
//! Each checks its own results. `--alone` runs it on wgpu's own instance.

mod bindings;
mod errors;
mod gpu;
mod lifetimes;
mod spans;
mod timing;
mod window;

fn main() {
    match std::env::args().nth(1).as_deref().unwrap_or_default() {
        "bindings" => bindings::every_kind(),
        "indirect" => bindings::indirect(),
        "passthrough" => bindings::passthrough(),
        "transfers" => bindings::transfers(),
        "errors" => errors::print_what_is_seen(),
        "exit" => lifetimes::exit_without_polling(),
        "return" => lifetimes::return_without_polling(),
        "idle" => lifetimes::idle_without_polling(),
        "labels" => lifetimes::number_labels(),
        "spans" => spans::launch_inside_spans(),
        "long_pass" => timing::long_pass(),
        "many_buffers" => timing::many_command_buffers(),
        "own_timestamps" => timing::own_timestamps(),
        "window" => window::draw(),
        unknown => panic!("there is no program named {unknown:?}"),
    }
}
