//! The gRPC server.

use hyper_util::rt::TokioIo;
use launchtrace_proto::v1::ingest_service_server::IngestServiceServer;
use tokio::io::{AsyncRead, AsyncWrite, DuplexStream};
use tokio_stream::Stream;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::codec::CompressionEncoding;
use tonic::transport::server::Connected;
use tonic::transport::{Channel, Endpoint, Server};

use crate::ingest::IngestService;

/// Lets a large batch through without waiting for acknowledgements of its parts.
const WINDOW_BYTES: u32 = 4 << 20;

pub async fn grpc<C>(ingest: IngestService, connections: impl Stream<Item = std::io::Result<C>>)
where
    C: AsyncRead + AsyncWrite + Connected + Unpin + Send + 'static,
{
    let serving = async {
        let (health, health_service) = tonic_health::server::health_reporter();
        health.set_serving::<IngestServiceServer<IngestService>>().await;
        let reflection = || {
            tonic_reflection::server::Builder::configure()
                .register_encoded_file_descriptor_set(launchtrace_proto::FILE_DESCRIPTOR_SET)
                .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
        };
        let ingest = IngestServiceServer::new(ingest)
            .accept_compressed(CompressionEncoding::Gzip)
            .max_decoding_message_size(launchtrace_proto::MAX_REQUEST_BYTES);
        Server::builder()
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(1 << 20)
            .add_service(ingest)
            .add_service(health_service)
            .add_service(reflection().build_v1()?)
            .add_service(reflection().build_v1alpha()?)
            .serve_with_incoming(connections)
            .await?;
        anyhow::Ok(())
    };
    if let Err(error) = serving.await {
        tracing::error!("the gRPC server stopped: {error:#}");
    }
}

/// A channel, and the server's ends of the connections that it makes.
pub fn in_memory() -> (Channel, impl Stream<Item = std::io::Result<DuplexStream>>) {
    let (accept, connections) = tokio::sync::mpsc::unbounded_channel();
    let connect = tower::service_fn(move |_| {
        let (client, server) = tokio::io::duplex(1 << 20);
        std::future::ready(
            accept.send(Ok(server)).map(|()| TokioIo::new(client)).map_err(|_| "the collector has stopped"),
        )
    });
    let channel = Endpoint::from_static("http://in-memory").connect_with_connector_lazy(connect);
    (channel, UnboundedReceiverStream::new(connections))
}
