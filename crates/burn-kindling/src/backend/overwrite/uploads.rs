//! Gathering the uploads of one step into one.

use std::cell::RefCell;

use burn::tensor::Bytes;
use burn_cubecl::cubecl::ir::{ElemType, UIntKind};
use burn_cubecl::cubecl::server::Handle;
use burn_cubecl::tensor::CubeTensor;
use kindling_kernels::TensorHandle;
use kindling_kernels::refill::deal_out;

use crate::backend::cube::LaunchContext;
use crate::scoped::scoped;

/// A larger upload takes longer to gather on the host than it would wait on the device.
const MOST_BYTES: usize = 64 << 10;
const WORD: ElemType = ElemType::UInt(UIntKind::U32);

type Upload = (CubeTensor, Bytes);

thread_local! {
    /// All are for one device, and each is for another buffer.
    static WAITING: RefCell<Option<Vec<Upload>>> = const { RefCell::new(None) };
}

pub(super) fn together<T>(work: impl FnOnce() -> T) -> T {
    let (result, waiting) = scoped(&WAITING, Some(Vec::new()), work);
    send(waiting.unwrap_or_default());
    result
}

/// Writes over `target`, now or at the end of [`together`].
pub(super) fn write(target: CubeTensor, bytes: Bytes) {
    let can_wait = bytes.len() <= MOST_BYTES && bytes.len().is_multiple_of(WORD.size());
    let memory = |tensor: &CubeTensor| tensor.handle.clone().binding().memory.id();
    WAITING.with_borrow_mut(|waiting| match waiting {
        Some(waiting) if can_wait && waiting.iter().all(|it| it.0.device == target.device) => {
            waiting.retain(|(earlier, _)| memory(earlier) != memory(&target));
            waiting.push((target, bytes));
        }
        _ => target.client.write(&target.handle, bytes),
    });
}

fn send(mut uploads: Vec<Upload>) {
    if uploads.len() < 2 {
        if let Some((target, bytes)) = uploads.pop() {
            target.client.write(&target.handle, bytes);
        }
        return;
    }
    let first = &uploads[0].0;
    let contents = Vec::from_iter(uploads.iter().map(|(_, bytes)| &bytes[..])).concat();
    let total = contents.len();
    let words = as_words(first.client.create(Bytes::from_bytes_vec(contents)), total);
    let target = |(tensor, bytes): &Upload| as_words(tensor.handle.clone(), bytes.len());
    let targets = Vec::from_iter(uploads.iter().map(target));
    LaunchContext::of("refill", first).launch(|on| deal_out(on, &words, &targets));
}

fn as_words(buffer: Handle, bytes: usize) -> TensorHandle {
    TensorHandle::new_contiguous([bytes / WORD.size()], buffer, WORD)
}
