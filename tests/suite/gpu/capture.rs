//! Running while another thread captures a CUDA graph in global mode, as `torch.cuda.graph` does.

use cudarc::driver::sys::{self, CUstreamCaptureMode};
use kgdial::compute::Device;

use super::Fit;
use super::own_stream::on_own_stream;

const GLOBAL: CUstreamCaptureMode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_GLOBAL;

#[test(isolated: cuda)]
fn training_and_another_threads_capture_both_succeed(device: Device) {
    // SAFETY: the context is current, and the stream and the graph are live where they are used.
    on_own_stream(|_, stream| unsafe {
        sys::cuStreamBeginCapture_v2(stream, GLOBAL).result().unwrap();
        let train = || Fit::new(&device).unwrap().five_steps();
        std::thread::scope(|scope| scope.spawn(train).join().unwrap());
        let mut graph = std::ptr::null_mut();
        sys::cuStreamEndCapture(stream, &mut graph).result().unwrap();
        sys::cuGraphDestroy(graph).result().unwrap();
    });
}

#[test(cuda)]
fn the_callers_capture_mode_is_restored(device: Device) {
    let exchange_mode = |mut mode| {
        // SAFETY: the call reads and writes only `mode`.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result().unwrap();
        mode
    };
    on_own_stream(|_, _| {
        let expected = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
        exchange_mode(expected);
        Fit::new(&device).unwrap().five_steps();
        assert_eq!(exchange_mode(GLOBAL), expected);
    });
}
