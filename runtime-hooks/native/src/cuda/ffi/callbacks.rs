//! The entry point that the driver calls, and the one callback that CUPTI has.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::sync::OnceLock;

use super::cupti::{self, DRIVER_DOMAIN, RESOURCE_DOMAIN, cupti};
use super::table::{self, Followed};
use super::{interposed, library};
use crate::cuda::calls::{Handle, Site};
use crate::cuda::{dispatch, guest, session, state};
use crate::guard::contain;

const CONTEXT_DESTROY_STARTING: u32 = 2;
const GRAPH_NODE_DESTROY_STARTING: u32 = 14;
const GRAPH_NODE_CLONED: u32 = 20;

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

/// By callback id. CUPTI is asked for each id's name, so no id is written down here.
static FOLLOWED: OnceLock<Vec<Option<Followed>>> = OnceLock::new();

thread_local! {
    /// Carries a call's work from the callback at its entry to that at its return.
    static OPEN: Cell<Option<dispatch::Open>> = const { Cell::new(None) };
}

#[inline]
fn followed(id: u32) -> Option<&'static Followed> {
    FOLLOWED.get()?.get(id as usize)?.as_ref()
}

/// Whether the hook itself needs a callback.
pub fn follows(domain: u32, id: u32) -> bool {
    match domain {
        DRIVER_DOMAIN => followed(id).is_some(),
        RESOURCE_DOMAIN => matches!(id, CONTEXT_DESTROY_STARTING | GRAPH_NODE_DESTROY_STARTING | GRAPH_NODE_CLONED),
        _ => false,
    }
}

/// The driver calls this in `cuInit`, in the library that `CUDA_INJECTION64_PATH` names.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> c_int {
    contain(session::start);
    1
}

/// Becomes CUPTI's subscriber, or gives the reason for a gap.
pub fn attach() -> Result<(), &'static str> {
    // The program's profiler is starting CUDA from inside a call that can no longer be redirected.
    if library::is_called_by_cupti() {
        return Err("cupti_in_use");
    }
    let library = cupti::subscribe(on_callback)?;
    let cupti = cupti();
    let find = |id| table::find(&cupti.driver_call_name(id)?).filter(|call| call.shape.matters_with_cupti());
    FOLLOWED.get_or_init(|| (0..guest::IDS).map(find).collect());
    for domain in [DRIVER_DOMAIN, RESOURCE_DOMAIN] {
        (0..guest::IDS).filter(|id| follows(domain, *id)).for_each(|id| _ = cupti.set_callback(domain, id, true));
    }
    cupti.clear_error();
    interposed::install(&library);
    Ok(())
}

unsafe extern "C" fn on_callback(_: usize, domain: u32, id: u32, data: *const c_void) {
    if !data.is_null() && session::is_started() {
        // SAFETY: the domain says which struct CUPTI passes, and it lives until this returns.
        contain(|| unsafe {
            match domain {
                DRIVER_DOMAIN => on_call(id, &*data.cast()),
                RESOURCE_DOMAIN => on_resource(id, &*data.cast()),
                _ => {}
            }
        });
    }
    // SAFETY: these are CUPTI's own arguments.
    unsafe { interposed::pass_on(domain, id, data) };
}

#[inline]
unsafe fn on_call(id: u32, data: &CallData) {
    let Some(call) = followed(id) else { return };
    let site = Site { name: call.name, context: data.context, correlation: data.correlation };
    // SAFETY: `parameters` is the struct of the function that `id` names, and a call that is
    // returning has its result.
    unsafe {
        if data.is_return == 0 {
            if let Some(request) = call.request(data.parameters) {
                OPEN.set(dispatch::entered(site, request));
            }
            return;
        }
        let Some(&result) = data.result.as_ref() else { return };
        dispatch::returned(site, OPEN.take(), result);
        if let Some(effect) = call.effect(data.parameters, result) {
            dispatch::took_effect(site, effect);
        }
    }
}

unsafe fn on_resource(id: u32, data: &ResourceData) {
    // SAFETY: it is called only for a graph's callbacks, whose descriptor is graph data.
    let graph = || unsafe { data.descriptor.cast::<GraphData>().as_ref() };
    match id {
        CONTEXT_DESTROY_STARTING => dispatch::context_is_ending(data.context),
        GRAPH_NODE_CLONED if let Some(graph) = graph() => {
            state().graphs.node_was_cloned(graph.original_node, graph.node)
        }
        GRAPH_NODE_DESTROY_STARTING if let Some(graph) = graph() => state().graphs.node_is_ending(graph.node),
        _ => {}
    }
}
