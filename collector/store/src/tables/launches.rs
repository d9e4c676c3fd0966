//! The table `launches`.

use arrow_schema::DataType;
use launchtrace_proto::List;
use launchtrace_proto::v1::{Kernel, Origin, Outcome, Shape};

use super::work::{self, Work};
use super::{Declaration, File, stacks};
use crate::runs;

pub(crate) struct OfLaunch {
    pub shape: u32,
    pub argument_set: u32,
}

pub(crate) struct OfReplay {
    pub graph: u32,
}

pub(crate) type Launch = Work<OfLaunch>;
/// It stands for an untimed launch of each node of its graph.
pub(crate) type Replay = Work<OfReplay>;

pub(crate) struct Node {
    /// The segment's number.
    pub graph: u32,
    pub launch: OfLaunch,
}

pub(super) fn declare(table: &mut Declaration) {
    table.files = &[File::Launches, File::Replays];
    table.key = &["process_id", "launch_id"];
    table.time = &["queued_ns"];

    table.process_id::<Origin>();
    table.integer("launch_id", "Rises in a thread's order of launching", |launch: &Launch, _| launch.id).rising();
    table.text("api", "The API that the program used", |kernel: &Kernel, _| &kernel.api);
    table.text("backend", "The API beneath that one, where it is known", |kernel: &Kernel, _| &kernel.backend);
    table.text("kernel", "The readable name, up to 1 MiB", |kernel: &Kernel, _| &kernel.name);
    table.non_zero("dimensions", "From 1 to 3", |shape: &Shape, _| shape.dimensions);
    table.integer("argument_count", "How many arguments it had", |shape: &Shape, _| shape.argument_count);
    let global = "Work-items (threads) in all, on every API. `x` varies fastest, and unused dimensions are 1";
    table.size(["global_x", "global_y", "global_z"], global, |shape: &Shape| shape.global);
    let local = "Work-items in a group (block). Null where the driver chose and does not say";
    table.size(["local_x", "local_y", "local_z"], local, |shape: &Shape| shape.local);
    let offset = "In work-items. It is 0 where the API has no offset";
    table.size(["offset_x", "offset_y", "offset_z"], offset, |shape: &Shape| Some(shape.offset.unwrap_or_default()));
    work::times::<OfLaunch>(table);
    work::outcome(table);
    let replay = "For a kernel in a graph, the `command_id` of the replay";
    table.non_zero("replay_id", replay, |launch: &Launch, at| at.origin(launch.origin).replay_id).rising();
    table.non_zero("node_id", "For a kernel in a graph, its node", |shape: &Shape, _| shape.node_id);
    work::origin(table);
    table.text("kernel_label", "What the program called the pipeline", |kernel: &Kernel, _| &kernel.label);
    table.text("label", "What the program called the pass or the launch", |shape: &Shape, at| at.text(shape.label));
    table.integer("registers", "For each work-item", |shape: &Shape, _| shape.registers);
    table.integer("shared_memory_bytes", "For each group", |shape: &Shape, _| shape.shared_memory_bytes);
    table.size(["cluster_x", "cluster_y", "cluster_z"], "Groups in a cluster", |shape: &Shape| shape.cluster);
    table.text("source", stacks::SOURCE, |kernel: &Kernel, _| &kernel.source);
    work::throttling(table);
    let run_id = ("run_id", DataType::Utf8View);
    table.derived::<Origin>(run_id, "The run of its process", &["process_id"], runs::run_ids).give_way();
    let short =
        "The name that the run's report shows: at most 44 characters, which tell it from the run's other kernels";
    let inputs = &["run_id", "kernel", "kernel_label"];
    table.derived::<Launch>(("short_name", DataType::Utf8View), short, inputs, runs::short_names);
    table.non_zero("stack_id", stacks::STACK_ID, |shape: &Shape, _| shape.stack_id);
    table.text("function", "The function that `source` is in", |shape: &Shape, at| at.text(shape.function));
    table.text("operator", stacks::OPERATOR, |shape: &Shape, at| at.text(shape.operator));
    let model = "The nearest method of a model, such as `LlamaMLP.forward`";
    table.text("model_code", model, |shape: &Shape, at| at.text(shape.model_code));
    work::request(table);
    let private = "For each work-item. CUDA calls it local memory, and registers spill into it";
    table.integer("private_memory_bytes", private, |shape: &Shape, _| shape.private_memory_bytes);
    work::under_way(table);
    work::timing_weight(table);
    let occupancy = "On CUDA, the share of a multiprocessor's warps that it can fill at most, from 0 to 1";
    table.real("occupancy", occupancy, |shape: &Shape| Some(f64::from(shape.warps) / f64::from(shape.most_warps)));
    let limit = "What keeps that below 1: `registers`, `shared_memory`, `group_count` (its blocks are small, and \
        their number is limited) or `group_size` (one more block would not fit)";
    table.text("occupancy_limit", limit, |shape: &Shape, at| at.text(shape.occupancy_limit));
    let tensor = "With [`--kernel-counters`](cuda.md#kernel-counters), how busy the GPU's tensor cores were while it \
        ran, from 0 to 1";
    table.real("tensor_activity", tensor, |outcome: &Outcome| Some(f64::from(outcome.tensor_percent?) / 100.0));
    let memory = "Likewise, the share of the GPU's memory bandwidth that was in use";
    table.real("memory_activity", memory, |outcome: &Outcome| Some(f64::from(outcome.memory_percent?) / 100.0));

    work::stored::<OfLaunch>(table);
    table.reference(File::Shapes, |launch: &Launch, at| at.number(List::Shapes, launch.own.shape));
    table.reference(File::Arguments, |launch: &Launch, at| at.number(List::ArgumentSetEnds, launch.own.argument_set));
    table.reference(File::Kernels, |shape: &Shape, at| at.number(List::Kernels, shape.kernel));

    table.integer("replay_id", "", |replay: &Replay, _| replay.id).rising();
    work::stored::<OfReplay>(table);
    table.reference(File::Nodes, |replay: &Replay, at| at.number(List::Graphs, replay.own.graph));
    table.reference(File::Nodes, |node: &Node, _| node.graph);
    table.reference(File::Shapes, |node: &Node, at| at.number(List::Shapes, node.launch.shape));
    table.reference(File::Arguments, |node: &Node, at| at.number(List::ArgumentSetEnds, node.launch.argument_set));
}
