//! The queue, where encoded work becomes launches and commands.

use std::sync::Arc;

use launchtrace_recorder::CommandKind;
use wgpu::custom::*;
use wgpu::{BufferSize, Extent3d, TexelCopyBufferLayout, TexelCopyTextureInfo, wgt};

use super::encoder::CommandBuffer;
use super::memory::{buffer_spot, real_buffer, real_texels, texel_bytes, texture_spot};
use super::{debug_as_real, forward};
use crate::trace::{Pause, Polling, Spot, Submission, Tracer, Transfer};

pub(super) struct Queue {
    real: DispatchQueue,
    /// Dropped after `real`, whose own drop waits for the device and runs callbacks.
    closing: Closing,
    tracer: Arc<Tracer>,
}

debug_as_real!(Queue);

impl Queue {
    pub(super) fn wrap(real: DispatchQueue, tracer: Arc<Tracer>) -> DispatchQueue {
        let closing = Closing { polling: tracer.polling.clone(), pause: None };
        DispatchQueue::custom(Self { real, closing, tracer })
    }

    /// Records a write, which is `write` and can be repeated if it is refused.
    fn write(&self, name: &'static str, bytes: Option<u64>, destination: Option<Spot>, write: impl Fn()) {
        let call =
            self.tracer.begin_call(&Transfer { kind: CommandKind::Write, name, bytes, source: None, destination });
        if self.tracer.quietly(&write).is_some() {
            call.succeed();
        } else {
            call.fail("refused");
            // A refused write changes nothing, and this time its error goes to the program.
            write();
        }
    }
}

impl QueueInterface for Queue {
    fn submit(&self, buffers: &mut dyn Iterator<Item = DispatchCommandBuffer>) -> Option<u64> {
        let (reals, recordings): (Vec<_>, Vec<_>) = buffers.map(CommandBuffer::unwrap).unzip();
        let submission = Submission::record(&self.tracer, recordings.into_iter().flatten());
        let index = self.real.submit(&mut reals.into_iter());
        if index.is_some() {
            submission.accepted(&self.real);
        } else {
            drop(submission);
        }
        self.tracer.polling.program_polled();
        index
    }

    fn write_buffer(&self, buffer: &DispatchBuffer, offset: u64, data: &[u8]) {
        self.write("write_buffer", Some(data.len() as u64), buffer_spot(buffer.as_custom(), offset), || {
            self.real.write_buffer(real_buffer(buffer), offset, data);
        });
    }

    fn write_texture(&self, to: TexelCopyTextureInfo<'_>, data: &[u8], layout: TexelCopyBufferLayout, size: Extent3d) {
        let bytes = texel_bytes(to.texture.format(), to.aspect, size);
        self.write("write_texture", bytes, texture_spot(to.texture.as_custom()), || {
            self.real.write_texture(real_texels(to), data, layout, size);
        });
    }

    fn write_staging_buffer(&self, buffer: &DispatchBuffer, offset: u64, staged: DispatchQueueWriteBuffer) {
        let call = self.tracer.begin_call(&Transfer {
            kind: CommandKind::Write,
            name: "write_buffer_with",
            bytes: Some(staged.len() as u64),
            source: None,
            destination: buffer_spot(buffer.as_custom(), offset),
        });
        self.real.write_staging_buffer(real_buffer(buffer), offset, staged);
        call.succeed();
    }

    fn on_submitted_work_done(&self, callback: BoxSubmittedWorkDoneCallback) {
        let polling = self.tracer.polling.clone();
        self.real.on_submitted_work_done(Box::new(move || polling.run_in_order(callback)));
    }

    forward! {
        fn create_staging_buffer(&self, size: BufferSize) -> Option<DispatchQueueWriteBuffer>;
        fn validate_write_buffer(&self, buffer: &DispatchBuffer => real_buffer, offset: u64, size: BufferSize)
            -> Option<()>;
        fn get_timestamp_period(&self) -> f32;
        fn compact_blas(&self, blas: &DispatchBlas) -> (Option<u64>, DispatchBlas);
        fn present(&self, detail: &DispatchSurfaceOutputDetail);
        fn present_with_damage(&self, detail: &DispatchSurfaceOutputDetail, damage: &[wgt::Rect<u32>]);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.closing.pause = Some(self.tracer.polling.pause());
    }
}

/// Keeps our thread away while the real queue is dropped, and then runs what it had held back.
struct Closing {
    polling: Arc<Polling>,
    pause: Option<Pause>,
}

impl Drop for Closing {
    fn drop(&mut self) {
        self.polling.program_polled();
    }
}
