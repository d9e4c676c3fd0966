//! From the vocabulary to bytes.

use super::*;

const EVENT_HEAD: usize = 3;

/// Writes a packed struct field by field. Built whole and then copied, it would be read in wider
/// pieces than it was just written in, and the processor would stall on each.
macro_rules! put_fields {
    ($out:expr, $name:ident { $($field:ident: $value:expr),* $(,)? }) => {
        let whole = $name { $($field: $value),* };
        if let Some(place) = $out.take(size_of::<$name>()) {
            let place: &mut $name = bytemuck::from_bytes_mut(place);
            $(place.$field = whole.$field;)*
        }
    };
}

#[inline]
fn work_size(waits_for: &[WorkId]) -> usize {
    EVENT_HEAD + size_of::<WorkHead>() + size_of::<Scope>() + 8 * waits_for.len().min(MAX_WAITS)
}

#[inline]
fn work(out: &mut Cursor<'_>, stamp: &Stamp, queue: QueueId, scope: &Option<Scope>, waits_for: &[WorkId]) {
    let scope = scope.as_ref().unwrap_or(&stamp.scope);
    let has_scope =
        scope.range.0 | u64::from(scope.links.0 | scope.request.0) != 0 || scope.context.trace_id != [0; 16];
    let waits = &waits_for[..waits_for.len().min(MAX_WAITS)];
    put_fields!(
        out,
        WorkHead {
            id: WorkId(stamp.id),
            queued_ns: stamp.now_ns,
            definitions: stamp.definitions,
            thread_id: stamp.thread_id,
            queue: queue,
            waits: waits.len() as u16,
            flags: flag(has_scope, HAS_SCOPE) | flag(waits.len() < waits_for.len(), WAITS_CUT),
        }
    );
    if has_scope {
        out.put(*scope);
    }
    for wait in waits {
        out.put(*wait);
    }
}

#[inline]
fn flag(set: bool, bit: u8) -> u8 {
    if set { bit } else { 0 }
}

#[inline]
pub fn launch_size<'a>(launch: &Launch<'_>, arguments: impl Iterator<Item = Argument<'a>>) -> usize {
    let fixed = work_size(launch.waits_for)
        + size_of::<LaunchShape>()
        + size_of::<([u64; 3], StoredResources)>()
        + DETAILS_SIZE;
    (fixed + arguments.map(|argument| argument_size(&argument)).sum::<usize>()).min(CHUNK_BYTES)
}

#[inline]
pub fn launch<'a>(
    out: &mut Cursor<'_>,
    stamp: &Stamp,
    launch: &Launch<'_>,
    details: &Details,
    arguments: impl Iterator<Item = Argument<'a>> + Clone,
) {
    let Geometry { dimensions, global, local, offset } = launch.geometry;
    let (has_offset, has_details) = (offset != [0; 3], *details != Details::default());
    out.put(event_kind::LAUNCH);
    work(out, stamp, launch.queue, &launch.scope, launch.waits_for);
    put_fields!(
        out,
        LaunchShape {
            kernel: launch.kernel,
            label: launch.label,
            global: global.unwrap_or_default(),
            local: local.unwrap_or_default(),
            argument_count: arguments.clone().count() as u32,
            dimensions: dimensions,
            flags: flag(global.is_some(), HAS_GLOBAL)
                | flag(local.is_some(), HAS_LOCAL)
                | flag(has_offset, HAS_OFFSET)
                | flag(launch.resources.is_some(), HAS_RESOURCES)
                | flag(has_details, HAS_DETAILS),
        }
    );
    if has_offset {
        out.put(offset);
    }
    if let Some(Resources { registers, shared_memory_bytes, cluster }) = launch.resources {
        let [x, y, z] = cluster.unwrap_or([u32::MAX; 3]);
        out.put([registers.unwrap_or(u32::MAX), shared_memory_bytes.unwrap_or(u32::MAX), x, y, z]);
    }
    if has_details {
        tagged(out, size_of::<Details>() as u8, *details);
    }
    if stamp.detail == ArgumentDetail::None {
        return;
    }
    let may_not_fit = out.bytes.len() == CHUNK_BYTES;
    for next in arguments {
        if may_not_fit && argument_size(&next) > out.room() {
            break;
        }
        argument(out, &next, stamp.detail);
    }
}

#[inline]
fn argument_size(argument: &Argument<'_>) -> usize {
    1 + match argument {
        Argument::Unknown | Argument::Sampler => 0,
        Argument::Scalar(bytes) | Argument::Struct(bytes) | Argument::Untyped(bytes) => {
            4 + bytes.len().min(MAX_VALUE_BYTES)
        }
        Argument::Pointer(_) | Argument::Local(_) => 8,
        Argument::Image { .. } => 16,
        Argument::Buffer { .. } | Argument::TiedPointer { .. } => 24,
        Argument::DynamicBuffer { .. } => 28,
    }
}

#[inline]
fn argument(out: &mut Cursor<'_>, argument: &Argument<'_>, detail: ArgumentDetail) {
    use argument_kind::*;
    match *argument {
        Argument::Unknown => out.put(UNKNOWN),
        Argument::Sampler => out.put(SAMPLER),
        Argument::Scalar(bytes) if detail != ArgumentDetail::Values => tagged(out, WITHHELD, bytes.len() as u32),
        Argument::Scalar(bytes) => value(out, SCALAR, bytes),
        Argument::Struct(bytes) => value(out, STRUCT, bytes),
        Argument::Untyped(bytes) => value(out, UNTYPED, bytes),
        Argument::Pointer(address) => tagged(out, POINTER, address),
        Argument::TiedPointer { address, allocation, offset } => {
            tagged(out, TIED_POINTER, [address, allocation.0, offset])
        }
        Argument::Local(size) => tagged(out, LOCAL, size),
        Argument::Image { allocation, size } => tagged(out, IMAGE, [allocation.0, size.unwrap_or(ABSENT)]),
        Argument::Buffer { allocation, offset, size } => {
            tagged(out, BUFFER, [allocation.0, offset, size.unwrap_or(ABSENT)])
        }
        Argument::DynamicBuffer { allocation, offset, size, dynamic_offset } => {
            tagged(out, DYNAMIC_BUFFER, [allocation.0, offset, size.unwrap_or(ABSENT)]);
            out.put(dynamic_offset);
        }
    }
}

#[inline]
fn tagged(out: &mut Cursor<'_>, kind: u8, body: impl Pod) {
    out.put(kind);
    out.put(body);
}

#[inline]
fn value(out: &mut Cursor<'_>, kind: u8, bytes: &[u8]) {
    tagged(out, kind, bytes.len() as u32);
    // The common sizes become one store each, and not a call to memcpy.
    if let Ok(word) = <[u8; 4]>::try_from(bytes) {
        out.put(word);
    } else if let Ok(word) = <[u8; 8]>::try_from(bytes) {
        out.put(word);
    } else {
        out.put_bytes(&bytes[..bytes.len().min(MAX_VALUE_BYTES)]);
    }
}

pub fn command_size(command: &Command<'_>) -> usize {
    work_size(command.waits_for) + 3 + 4 + 8 + 2 * 17 + DETAILS_SIZE
}

pub fn command(out: &mut Cursor<'_>, stamp: &Stamp, command: &Command<'_>, details: &Details) {
    out.put(event_kind::COMMAND);
    work(out, stamp, command.queue, &command.scope, command.waits_for);
    out.put([command.api as u8, command.kind as u8, tristate(command.blocking)]);
    out.put(command.name);
    out.put(command.bytes.unwrap_or(ABSENT));
    for place in [command.source, command.destination] {
        match place {
            Place::None => out.put(argument_kind::UNKNOWN),
            Place::Pointer(address) => tagged(out, argument_kind::POINTER, address),
            Place::Allocation { allocation, offset } => {
                tagged(out, argument_kind::BUFFER, [allocation.0, offset.unwrap_or(ABSENT)])
            }
        }
    }
    tagged(out, size_of::<Details>() as u8, *details);
}

pub fn replay(out: &mut Cursor<'_>, stamp: &Stamp, graph_command: &Command<'_>, details: &Details, replay: Replay) {
    tagged(out, event_kind::REPLAY, [replay.node_count, replay.graph.0]);
    out.put(u8::from(replay.nodes_are_timed));
    command(out, stamp, graph_command, details);
}

fn tristate(value: Option<bool>) -> u8 {
    value.map_or(2, u8::from)
}

#[inline]
pub fn end(out: &mut Cursor<'_>, work: WorkId, ending: &Ending, seen_ns: u64) {
    tagged(out, event_kind::END, [work.0, seen_ns]);
    out.put([ending.source as u8, u8::from(ending.clock == Clock::Device), u8::from(ending.error.is_some())]);
    out.put(ending.error.unwrap_or_default());
    out.put(ending.times);
}

pub fn resize(out: &mut Cursor<'_>, work: WorkId, global: [u64; 3]) {
    tagged(out, event_kind::RESIZE, work);
    out.put(global);
}

pub fn synchronized(out: &mut Cursor<'_>, stamp: &Stamp, drained: Drained, began_ns: u64) {
    tagged(out, event_kind::SYNCHRONIZED, began_ns);
    out.put(stamp.thread_id);
    match drained {
        Drained::Queue(queue) => tagged(out, 0, queue),
        Drained::Context(context) => tagged(out, 1, context),
    }
}

pub fn passed(out: &mut Cursor<'_>, queue: QueueId, thread_id: u32, work: WorkId) {
    tagged(out, event_kind::PASSED, work);
    out.put([queue.0, thread_id]);
}

pub fn standing(out: &mut Cursor<'_>, work: WorkId, standing: Standing) {
    tagged(out, event_kind::STANDING, work);
    out.put(u8::from(standing == Standing::Over));
}

pub fn counters(out: &mut Cursor<'_>, launch: WorkId, counters: Counters) {
    tagged(out, event_kind::COUNTERS, launch);
    out.put(counters);
}

pub fn calibration(out: &mut Cursor<'_>, device: DeviceId, device_ns: u64, before_ns: u64, after_ns: u64) {
    tagged(out, event_kind::CALIBRATION, device);
    out.put([device_ns, before_ns, after_ns]);
}

pub fn open_range(out: &mut Cursor<'_>, stamp: &Stamp, name: TextId, parent: Scope) {
    tagged(out, event_kind::OPEN_RANGE, [stamp.id, stamp.now_ns]);
    out.put([stamp.thread_id, name.0]);
    out.put(parent);
}

pub fn close_range(out: &mut Cursor<'_>, range: RangeId, now_ns: u64) {
    tagged(out, event_kind::CLOSE_RANGE, [range.0, now_ns]);
}

pub fn collective(out: &mut Cursor<'_>, launch: WorkId, collective: &Collective, now_ns: u64) {
    let Collective { communicator, sequence, operation, bytes, rank, ranks } = *collective;
    tagged(out, event_kind::COLLECTIVE, [launch.0, now_ns, communicator]);
    out.put([sequence, bytes].map(|number| number.unwrap_or(ABSENT)));
    out.put([operation.0, rank, ranks]);
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn host_sample(out: &mut Cursor<'_>, sample: &HostSample) {
    tagged(out, event_kind::HOST_SAMPLE, sample.sampled_ns);
    out.put([sample.thread_id, sample.stack.0]);
    out.put(u8::from(sample.is_running));
}

/// A definition being built.
struct Builder(Vec<u8>);

impl Builder {
    fn new(kind: u8) -> Self {
        Self(Vec::with_capacity(64)).put(0u32).put(kind)
    }

    fn put(mut self, value: impl Pod) -> Self {
        self.0.extend_from_slice(bytemuck::bytes_of(&value));
        self
    }

    fn number(self, value: Option<impl Into<u64>>) -> Self {
        self.put(value.map_or(ABSENT, Into::into))
    }

    fn text<'a>(self, text: impl Into<Option<&'a str>>) -> Self {
        let Some(text) = text.into() else { return self.put(u32::MAX) };
        let kept = &text.as_bytes()[..text.floor_char_boundary(MAX_TEXT_BYTES)];
        let mut built = self.put(kept.len() as u32);
        built.0.extend_from_slice(kept);
        built
    }

    fn finish(mut self) -> Vec<u8> {
        let size = self.0.len() as u32;
        self.0[..4].copy_from_slice(&size.to_ne_bytes());
        self.0
    }
}

pub fn text(id: TextId, text: &str) -> Vec<u8> {
    Builder::new(definition_kind::TEXT).put(id).text(text).finish()
}

pub fn kernel(id: KernelId, kernel: &Kernel<'_>) -> Vec<u8> {
    let head = Builder::new(definition_kind::KERNEL)
        .put(id)
        .put([kernel.api as u8, kernel.backend.map_or(0, |api| api as u8)])
        .text(kernel.name)
        .text(kernel.label);
    let with_parameter = |built: Builder, parameter: &Parameter<'_>| {
        built
            .text(parameter.name)
            .text(parameter.type_name)
            .put(parameter.scalar.map_or([0, 0], |(element, lanes)| [element as u8, lanes]))
            .number(parameter.group)
            .number(parameter.binding)
    };
    kernel.parameters.iter().fold(head, with_parameter).finish()
}

pub fn graph<'a>(id: GraphId, nodes: impl Iterator<Item = (&'a Node<'a>, Details)>, detail: ArgumentDetail) -> Vec<u8> {
    let mut built = Builder::new(definition_kind::GRAPH).put(id);
    for (&Node { id, kernel, geometry, resources, arguments }, details) in nodes {
        let node = Launch { resources, ..Launch::new(kernel, QueueId::NONE, geometry) };
        let start = built.0.len();
        built.0.resize(start + launch_size(&node, arguments.iter().copied()), 0);
        let mut out = Cursor::new(&mut built.0[start..]);
        launch(&mut out, &Stamp { id, detail, ..Stamp::default() }, &node, &details, arguments.iter().copied());
        let end = start + out.finish();
        built.0.truncate(end);
    }
    built.finish()
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn module(id: u32, module: &Module<'_>) -> Vec<u8> {
    let head = Builder::new(definition_kind::MODULE).put(id).text(module.path).put(module.inode);
    module.build_id.iter().copied().fold(head.put(module.build_id.len() as u8), Builder::put).finish()
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn stack(id: StackId, frames: &[Frame], is_cut: bool) -> Vec<u8> {
    let head = Builder::new(definition_kind::STACK).put([id.0, frames.len() as u32]).put(u8::from(is_cut));
    let with_frame = |built: Builder, frame: &Frame| match *frame {
        Frame::Python { file, function, line } => built.put(0u8).put([file.0, function.0, line]),
        Frame::Native { module, address } => built.put(1u8).put(module).put(address),
    };
    frames.iter().fold(head, with_frame).finish()
}

pub fn kernel_source(id: KernelId, source: &str) -> Vec<u8> {
    Builder::new(definition_kind::KERNEL_SOURCE).put(id).text(source).finish()
}

pub fn retirement(name: u32) -> Vec<u8> {
    Builder::new(definition_kind::RETIREMENT).put(name).finish()
}

pub fn device(id: DeviceId, api: Api, device: &Device<'_>) -> Vec<u8> {
    Builder::new(definition_kind::DEVICE)
        .put(id)
        .put(api as u8)
        .text(device.name)
        .text(device.vendor)
        .text(device.driver)
        .put(device.uuid.unwrap_or_default())
        .text(device.pci_address)
        .number(device.compute_units)
        .number(device.memory_bytes)
        .number(device.subgroup_size)
        .finish()
}

pub fn queue(id: QueueId, queue: &Queue<'_>) -> Vec<u8> {
    Builder::new(definition_kind::QUEUE)
        .put([id.0, queue.device.0, queue.context.0])
        .put([queue.api as u8, tristate(queue.in_order)])
        .text(queue.label)
        .finish()
}

pub fn allocation(id: AllocationId, allocation: &Allocation<'_>, details: &Details, now_ns: u64) -> Vec<u8> {
    Builder::new(definition_kind::ALLOCATION)
        .put([id.0, now_ns])
        .put(allocation.kind as u8)
        .number(allocation.size)
        .number(allocation.address)
        .put(allocation.device)
        .text(allocation.label)
        .put(size_of::<Details>() as u8)
        .put(*details)
        .finish()
}

pub fn free(id: AllocationId, address: u64, now_ns: u64) -> Vec<u8> {
    Builder::new(definition_kind::FREE).put([id.0, address, now_ns]).finish()
}

pub fn allocation_label(id: AllocationId, label: &str) -> Vec<u8> {
    Builder::new(definition_kind::ALLOCATION_LABEL).put(id).text(label).finish()
}

pub fn gap(what: &str, reason: &str, began_ns: u64, ended_ns: u64, count: Option<u64>) -> Vec<u8> {
    Builder::new(definition_kind::GAP).text(reason).put([began_ns, ended_ns]).number(count).text(what).finish()
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
pub fn memory_lost(touched: &Touched) -> Vec<u8> {
    let with_spans =
        |built: Builder, spans: &Vec<[u64; 2]>| spans.iter().copied().fold(built.put(spans.len() as u32), Builder::put);
    [&touched.addresses.0, &touched.ids.0]
        .into_iter()
        .fold(Builder::new(definition_kind::MEMORY_LOST), with_spans)
        .finish()
}
