//! The functions that hooks call.

use crate::details::Details;
use crate::entry::{Class, Keep, Reservation, entry};
use crate::pause;
use crate::record::{self, Cursor, encode};
use crate::stack::{self, Token};
use crate::vocabulary::*;

/// The host's monotonic clock, in nanoseconds.
#[inline]
pub fn now_ns() -> u64 {
    (entry().now_ns)()
}

/// Whether this process has a spool. Makes it, if this is the first call.
pub fn is_recording() -> bool {
    (entry().start)()
}

/// This process's id in the tables, once it has a spool.
pub fn process_id() -> Option<[u8; 16]> {
    let mut id = [0; 16];
    (entry().process_id)(&mut id).then_some(id)
}

/// Records a launch. Call it before the driver, so that a crash inside the driver is seen, and
/// follow it with [`end`] whenever the result is known, from any thread.
///
/// `arguments` is walked twice. Nothing here allocates, locks or makes a system call, except to define
/// a call stack that is new. Beneath another hook's call it gives that hook's row; see [`stack`].
#[inline]
pub fn launch<'a>(launch: &Launch<'_>, arguments: impl Iterator<Item = Argument<'a>> + Clone) -> WorkId {
    launch_with(launch, Details::here, arguments)
}

/// As [`launch`], with details other than the calling thread's stack.
#[inline]
pub fn launch_with<'a>(
    launch: &Launch<'_>,
    details: impl FnOnce() -> Details,
    arguments: impl Iterator<Item = Argument<'a>> + Clone,
) -> WorkId {
    if let Some(token) = stack::token() {
        if let (Token::UnsizedLaunch(work), Some(global)) = (token, launch.geometry.global) {
            resize(work, global);
        }
        return stack::claim_launch().unwrap_or_default();
    }
    let (size, details) = (encode::launch_size(launch, arguments.clone()), details());
    WorkId(append(Class::Launch, 0, size, |out, stamp| encode::launch(out, stamp, launch, &details, arguments)))
}

/// Records queue work other than a launch, or a wait. Follow it with [`end`].
pub fn command(command: &Command<'_>) -> WorkId {
    command_with(command, Details::here)
}

/// As [`command`], with details other than the calling thread's stack.
pub fn command_with(command: &Command<'_>, details: impl FnOnce() -> Details) -> WorkId {
    if let Some(upper) = stack::claim_command(command.kind) {
        return upper;
    }
    let (size, details) = (encode::command_size(command), details());
    WorkId(append(Class::Command, 0, size, |out, stamp| encode::command(out, stamp, command, &details)))
}

/// Defines one version of a graph's kernel nodes. Gives [`GraphId::NONE`] if the spool had no room.
pub fn graph(nodes: &[Node<'_>]) -> GraphId {
    graph_with(nodes.iter().map(|node| (node, Details::default())))
}

/// As [`graph`], with each node's details, such as the stack of its capture.
pub fn graph_with<'a>(nodes: impl Iterator<Item = (&'a Node<'a>, Details)>) -> GraphId {
    let id = GraphId(new_name());
    if define(Keep::Name, &encode::graph(id, nodes, (entry().detail)())) { id } else { GraphId::NONE }
}

/// Says that a version of a graph will not be replayed again, so that the shipper can forget it.
pub fn retire_graph(graph: GraphId) {
    define(Keep::Name, &encode::retirement(graph.0));
}

/// Says that a text will not be used again, so that the shipper can forget it.
pub fn retire_text(text: TextId) {
    define(Keep::Name, &encode::retirement(text.0));
}

/// Records a replay of a graph as one command, to be followed with [`end`]. The next `node_count`
/// ids after the command's are its nodes', in order. If `nodes_are_timed`, each needs an [`end`] of
/// its own; if not, they share the command's status and have no times. Beneath another hook's call
/// the nodes have no rows, and so must not be timed.
pub fn replay(command: &Command<'_>, graph: GraphId, node_count: u32, nodes_are_timed: bool) -> WorkId {
    if let Some(upper) = stack::claim_command(command.kind) {
        return upper;
    }
    let replay = record::Replay { graph, node_count: node_count.min(record::MAX_NODES), nodes_are_timed };
    let (size, details) = (encode::command_size(command) + size_of::<record::Replay>(), Details::here());
    WorkId(append(Class::Command, replay.node_count, size, |out, stamp| {
        encode::replay(out, stamp, command, &details, replay)
    }))
}

/// Records how a launch or command ended. Call it once for each.
#[inline]
pub fn end(work: WorkId, ending: &Ending) {
    if work.has_row() {
        end_seen_at(work, ending, now_ns());
    }
}

/// As [`end`], for a run of work that was all known to be over at `seen_ns`. It spares the clock.
#[inline]
pub fn end_seen_at(work: WorkId, ending: &Ending, seen_ns: u64) {
    if work.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::end(out, work, ending, seen_ns));
    }
}

/// Gives an indirect launch its global size. Call it before [`end`].
pub fn resize(work: WorkId, global: [u64; 3]) {
    if work.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::resize(out, work, global));
    }
}

/// Records how busy the device was while `launch` ran. Call it before [`end`].
#[doc(hidden)]
pub fn counters(launch: WorkId, counters: record::Counters) {
    if launch.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::counters(out, launch, counters));
    }
}

/// Records that `launch` carries out this process's part in an exchange between ranks.
pub fn collective(launch: WorkId, collective: &Collective) {
    if launch.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::collective(out, launch, collective, now_ns()));
    }
}

#[cfg(target_os = "linux")]
pub(crate) fn host_sample(sample: &record::HostSample) {
    append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::host_sample(out, sample));
}

/// Records that a synchronisation which began at `began_ns` succeeded. That proves the work queued
/// before it complete, even if its [`end`] is lost.
pub fn synchronized(drained: Drained, began_ns: u64) {
    append(Class::Update, 0, record::UPDATE_SIZE, |out, stamp| encode::synchronized(out, stamp, drained, began_ns));
}

/// Records that the device is past `work`, and past all that the same thread had given `queue` before it.
/// Their rows still wait for an [`end`], and are complete without one.
pub fn passed(queue: QueueId, thread_id: u32, work: WorkId) {
    if work.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::passed(out, queue, thread_id, work));
    }
}

/// Records where work stands. A hook that calls any work under way must do so for all that may be.
pub fn standing(work: WorkId, standing: Standing) {
    if work.has_row() {
        append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::standing(out, work, standing));
    }
}

/// Records that `device`'s clock read `device_ns` at a moment between the two host times.
/// Optional: without it the shipper bounds the clock by when work was queued and seen to end.
pub fn calibrate(device: DeviceId, device_ns: u64, host_before_ns: u64, host_after_ns: u64) {
    append(Class::Update, 0, record::UPDATE_SIZE, |out, _| {
        encode::calibration(out, device, device_ns, host_before_ns, host_after_ns)
    });
}

/// The calling thread's range and trace context.
pub fn scope() -> Scope {
    (entry().scope)()
}

/// Sets the scope of the calling thread's later work.
pub fn set_scope(scope: Scope) {
    (entry().set_scope)(&scope)
}

/// Opens a range inside `parent`. [`Scope::with_range`] puts work inside it.
pub fn open_range(name: TextId, parent: Scope) -> RangeId {
    RangeId(append(Class::Range, 0, record::UPDATE_SIZE, |out, stamp| encode::open_range(out, stamp, name, parent)))
}

pub fn close_range(range: RangeId) {
    append(Class::Update, 0, record::UPDATE_SIZE, |out, _| encode::close_range(out, range, now_ns()));
}

/// Writes `text` to the spool, cut to [`record::MAX_TEXT_BYTES`]. Every call writes it anew, so
/// keep the id. Gives [`TextId::NONE`] if the spool had no room; ask again next time.
pub fn text(text: &str) -> TextId {
    let id = TextId(new_name());
    if define(Keep::Name, &encode::text(id, text)) { id } else { TextId::NONE }
}

/// Defines a kernel. Keep the id, also across handles with the same name and parameters.
/// Gives [`KernelId::NONE`] if the spool had no room; ask again at the next launch.
pub fn kernel(kernel: &Kernel<'_>) -> KernelId {
    let id = KernelId(new_name());
    if define(Keep::Name, &encode::kernel(id, kernel)) { id } else { KernelId::NONE }
}

/// Says where in the program's source a kernel is launched, as `file:line`.
pub fn locate_kernel(kernel: KernelId, source: &str) {
    define(Keep::Name, &encode::kernel_source(kernel, source));
}

pub fn device(api: Api, device: &Device<'_>) -> DeviceId {
    let id = DeviceId(new_name());
    define(Keep::Name, &encode::device(id, api, device));
    id
}

/// An id for one of the program's contexts.
pub fn context() -> ContextId {
    ContextId(new_name())
}

pub fn queue(queue: &Queue<'_>) -> QueueId {
    let id = QueueId(new_name());
    define(Keep::Name, &encode::queue(id, queue));
    id
}

/// Records an allocation. Call it after the driver made it and before the program can use it.
pub fn allocate(allocation: &Allocation<'_>) -> AllocationId {
    if stack::token().is_some() {
        return AllocationId::NONE;
    }
    let id = AllocationId((entry().new_allocation_id)());
    define(Keep::Memory, &encode::allocation(id, allocation, &pause::exempt(Details::here), now_ns()));
    id
}

/// Records the end of an allocation. Call it before the driver can reuse the address.
pub fn free(allocation: AllocationId) {
    if allocation != AllocationId::NONE {
        define(Keep::Memory, &encode::free(allocation, 0, now_ns()));
    }
}

/// As [`free`], for the live allocation that begins at `address`, if there is one.
pub fn free_address(address: u64) {
    define(Keep::Memory, &encode::free(AllocationId::NONE, address, now_ns()));
}

/// Names an allocation after its creation.
pub fn label_allocation(allocation: AllocationId, label: &str) {
    define(Keep::Name, &encode::allocation_label(allocation, label));
}

/// Records that the hook missed something from `began_ns` until now. `reason` is a short name in
/// snake case, and `count` the number of launches missed, where that is known.
pub fn gap(reason: &str, began_ns: u64, count: Option<u64>) {
    gap_of("launches", reason, began_ns, count);
}

/// As [`gap`], where `what` is missed is something other than launches.
pub fn gap_of(what: &str, reason: &str, began_ns: u64, count: Option<u64>) {
    define(Keep::Name, &encode::gap(what, reason, began_ns, now_ns(), count));
}

pub(crate) fn new_name() -> u32 {
    (entry().new_name_id)()
}

#[allow(unsafe_code)]
pub(crate) fn define(keep: Keep, definition: &[u8]) -> bool {
    // SAFETY: the pointer and length are those of one live slice.
    unsafe { (entry().define)(keep, definition.as_ptr(), definition.len()) }
}

/// Writes one record of at most `size` bytes to the calling thread's chunk, and gives its id.
#[inline]
#[allow(unsafe_code)]
fn append(class: Class, nodes: u32, size: usize, write: impl FnOnce(&mut Cursor<'_>, &record::Stamp)) -> u64 {
    let entry = entry();
    let mut reservation = Reservation::default();
    (entry.reserve)(class, nodes, size, &mut reservation);
    if !reservation.bytes.is_null() {
        // SAFETY: `reserve` lends this thread `size` bytes until it calls `publish`.
        let mut out = Cursor::new(unsafe { std::slice::from_raw_parts_mut(reservation.bytes, size) });
        write(&mut out, &reservation.stamp);
        // SAFETY: this follows a successful `reserve` on this thread, of no fewer bytes.
        unsafe { (entry.publish)(class, nodes, out.finish()) };
    }
    reservation.stamp.id
}
