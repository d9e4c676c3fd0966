//! The one callback that CUPTI has.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_void};
use std::io::Write;
use std::sync::Once;

use launchtrace_recorder::CommandKind;
use launchtrace_recorder::guard::contain;

use super::followed::{self, CONTEXT_DESTROY_STARTING, GRAPH_NODE_CLONED, GRAPH_NODE_DESTROY_STARTING};
use super::library::{self, DRIVER_DOMAIN, RESOURCE_DOMAIN, cupti};
use super::session::{Session, session};
use super::timings::timings;
use super::{interposed, interposed_v2, leak, nodes};
use crate::cuda::calls::table::{Followed, Shape};
use crate::cuda::calls::{Effect, Request, Site, Timing};
use crate::cuda::driver::{Handle, is_registering};
use crate::cuda::progress::is_fault;
use crate::cuda::redirect::redirect;
use crate::cuda::translation::{self, Expected, Open, launches};

/// `CUpti_CallbackData`.
#[repr(C)]
struct CallData {
    is_return: u32,
    function_name: *const c_char,
    parameters: *const u64,
    result: *const u32,
    symbol_name: *const c_char,
    context: Handle,
    context_id: u32,
    correlation_data: *mut u64,
    correlation: u32,
}

/// `CUpti_ResourceData`.
#[repr(C)]
struct ResourceData {
    context: Handle,
    stream: Handle,
    descriptor: *const c_void,
}

/// The beginning of `CUpti_GraphData`.
#[repr(C)]
struct GraphData {
    graph: Handle,
    original_graph: Handle,
    node: Handle,
    original_node: Handle,
}

thread_local! {
    /// Carries a call's work from the callback at its entry to that at its return.
    static OPEN: Cell<Option<Open>> = const { Cell::new(None) };
}

/// Becomes CUPTI's subscriber, or gives the reason for a gap. It runs inside `cuInit`.
pub fn attach() -> Result<(), &'static str> {
    // The program's profiler is starting CUDA from inside a call that can no longer be redirected.
    if library::is_called_by_cupti() {
        return Err("cupti_in_use");
    }
    let library = library::subscribe(on_callback)?;
    let replacements = interposed::replacements().into_iter().chain(interposed_v2::replacements());
    let found = replacements.filter_map(|(name, new)| Some((library.function(name)?, new as usize)));
    // Without that the program's own profiler would find CUPTI taken.
    if redirect(&Vec::from_iter(found)).is_err() {
        cupti().unsubscribe();
        return Err("cupti_sharing_refused");
    }
    followed::enable();
    session().start();
    Ok(())
}

unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    // SAFETY: the domain says which struct CUPTI passes, and it lives until this returns.
    contain(|| unsafe {
        let session = session();
        match domain {
            _ if data.is_null() || !session.is_started() => {}
            DRIVER_DOMAIN => on_call(session, id, &*data.cast()),
            RESOURCE_DOMAIN => on_resource(id, &*data.cast()),
            _ => {}
        }
    });
    // SAFETY: these are CUPTI's own arguments.
    unsafe { interposed::pass_on(domain, id, data) };
}

#[inline]
unsafe fn on_call(session: &Session, id: u32, data: &CallData) {
    match followed::call(id) {
        // SAFETY: `data` is of that call.
        Some(call) if call.is_launch() => unsafe { on_launch(session, call, data) },
        // SAFETY: likewise.
        Some(call) => unsafe { on_other_call(session, call, data) },
        None => {}
    }
}

/// Work that gets no record during a loan was not left out: its time is lost.
#[inline]
fn site(session: &Session, call: &Followed, data: &CallData, has_record: bool) -> Site {
    Site {
        name: call.name,
        context: data.context,
        device_of: |context| cupti().device_of(context),
        times_nodes: session.wants_nodes() && has_record,
        timing: if has_record || session.is_lent() { Timing::Timed } else { Timing::LeftOut },
    }
}

#[inline]
unsafe fn on_launch(session: &Session, call: &Followed, data: &CallData) {
    if data.is_return == 0 {
        session.switches.switch_if_due();
        session.switches.gate.enter();
        let has_record = session.switches.times_kernels();
        // SAFETY: `parameters` is the struct of this function.
        let launch = unsafe { call.launch(data.parameters) };
        let open = launch.map(|launch| launches::entered(site(session, call, data, has_record), &launch));
        if let (Some(Open::Queued { work, .. }), true) = (open, has_record) {
            timings().expect(data.correlation, work, Expected::Kernel);
        }
        leak::enter_launch();
        return OPEN.set(open);
    }
    leak::leave_launch();
    session.switches.gate.leave();
    // SAFETY: a call that is returning has its result.
    if let Some(&result) = unsafe { data.result.as_ref() } {
        launches::returned(site(session, call, data, false), take_open(data.correlation, result), result);
    }
}

#[inline(never)]
unsafe fn on_other_call(session: &Session, call: &Followed, data: &CallData) {
    leak::leave_launch();
    if matches!(call.shape, Shape::Instantiate | Shape::UpdateGraph) {
        session.around_instantiation(data.is_return != 0);
    }
    // SAFETY: `parameters` is the struct of this function, and a call that is returning has its result.
    unsafe {
        if data.is_return == 0 {
            if let Some(request) = call.request(data.parameters) {
                entered(session, call, data, request);
            }
        } else if let Some(&result) = data.result.as_ref() {
            let (site, open) = (site(session, call, data, false), take_open(data.correlation, result));
            if !is_registering() {
                session.switches.gate.leave();
            }
            translation::returned(site, open, result);
            let Some(effect) = call.effect(data.parameters, result) else { return };
            translation::took_effect(site, &effect);
            if let Effect::Instantiated { graph, .. } = effect {
                nodes::end_instantiation(graph);
                leak::stop_or_warn();
            }
        }
    }
}

fn entered(session: &Session, call: &Followed, data: &CallData, request: Request) {
    match request {
        // A read can wait in the driver for all of its stream's work, and so would keep the gate from ever closing.
        Request::Transfer(transfer) if transfer.kind == CommandKind::Read => session.switches.switch_if_due(),
        Request::Replay { .. } | Request::Transfer(_) => {
            session.switches.switch_if_due();
            session.switches.gate.enter();
        }
        Request::Instantiate { .. } => nodes::begin_instantiation(session.wants_nodes()),
        Request::EnableCoreDumps => say_that_core_dumps_are_off(),
        _ => {}
    }
    let has_record = match request {
        Request::Replay { .. } if !session.wants_nodes() => session.switches.times_replays() && !session.is_lent(),
        _ => session.switches.times_kernels(),
    };
    let is_transfer = matches!(request, Request::Transfer(_));
    OPEN.set(translation::entered(site(session, call, data, has_record), request, |work, expected| {
        if has_record {
            timings().expect(data.correlation, work, expected);
        }
    }));
    // The driver does some copies and fills with a kernel.
    if is_transfer {
        leak::enter_launch();
    }
}

#[inline]
fn take_open(correlation: u32, result: u32) -> Option<Open> {
    let open = OPEN.take();
    // A launch that blocks has run when it gives its own fault, and has a record.
    if let (Some(Open::Queued { work, .. }), 1..) = (open, result)
        && !is_fault(result)
    {
        timings().forget(correlation, work);
    }
    open
}

/// By now it is too late to stand down: the driver remembers a subscriber even after `cuptiFinalize`.
#[cold]
fn say_that_core_dumps_are_off() {
    static SAID: Once = Once::new();
    let advice = "CUDA writes no core dump while CUPTI traces it; use --cuda intercept";
    SAID.call_once(|| _ = writeln!(std::io::stderr(), "launchtrace: {advice}"));
}

#[cold]
unsafe fn on_resource(id: u32, data: &ResourceData) {
    // SAFETY: it is called only for a graph's callbacks, whose descriptor is graph data.
    let graph = || unsafe { data.descriptor.cast::<GraphData>().as_ref() };
    match id {
        CONTEXT_DESTROY_STARTING => translation::context_is_ending(data.context),
        GRAPH_NODE_CLONED if let Some(graph) = graph() => nodes::was_cloned(graph.original_node, graph.node),
        GRAPH_NODE_DESTROY_STARTING if let Some(graph) = graph() => nodes::is_ending(graph.node),
        _ => {}
    }
}
