use super::{Sandbox, Server, Sink, Value, eventually, free_port, python, succeed, text};

pub fn rotel_agent(sandbox: &Sandbox) -> String {
    let package = succeed(sandbox.command(python()).args(["-c", "import rotel; print(rotel.__path__[0])"]));
    format!("{}/rotel-agent", text(&package.stdout).trim())
}

/// A real OTLP collector. It passes what it accepts on to a sink, where tests can read it.
pub struct Rotel {
    /// For `OTEL_EXPORTER_OTLP_ENDPOINT`, with the protocol `grpc`.
    pub grpc: String,
    /// For `OTEL_EXPORTER_OTLP_ENDPOINT`, with the default protocol.
    pub http: String,
    _server: Server,
    sink: Sink,
}

impl Rotel {
    pub fn start(sandbox: &Sandbox) -> Self {
        let (sink, ports) = (Sink::start(0, []), [free_port(), free_port()]);
        let [grpc, http] = ports.map(|port| format!("127.0.0.1:{port}"));
        let mut agent = sandbox.command(rotel_agent(sandbox));
        agent.args(["start", "--otlp-grpc-endpoint", &grpc, "--otlp-http-endpoint", &http, "--exporter", "otlp"]);
        agent.args(["--otlp-exporter-endpoint", &sink.url, "--otlp-exporter-protocol", "http"]);
        let mut server = Server::spawn(&mut agent, sandbox.path(&format!("rotel-{}.log", ports[0])));
        ports.into_iter().for_each(|port| server.wait_for_port(port));
        Self { grpc: format!("http://{grpc}"), http: format!("http://{http}"), _server: server, sink }
    }

    /// All the spans, once at least `count` of them satisfy `is_wanted`. See [`Sink`] for their form.
    pub fn spans_when(&self, count: usize, is_wanted: impl Fn(&Value) -> bool) -> Vec<Value> {
        let has_enough = |spans: &Vec<Value>| spans.iter().filter(|span| is_wanted(span)).count() >= count;
        eventually("spans", || Some(self.sink.spans()).filter(has_enough))
    }
}
