//! The README's example, and the snippets of the manual with the values that they left unsaid.

use burn::nn::attention::{MhaInput, MultiHeadAttentionConfig};
use burn::store::{BurnToPyTorchAdapter, ModuleSnapshot, PyTorchToBurnAdapter, SafetensorsStore};
use burn::tensor::{Device, Tensor};
use burn_kindling::nn::MaxoutConfig;
use burn_kindling::{
    BagMode, Ids, PadOptions, Segments, cumsum, embedding_bag, pad, padding_mask, segment_mean,
    seq2col, unpad,
};

use crate::Outcome;

#[test]
fn readme() {
    let device = Device::flex().autodiff(); // or Device::cuda(0), Device::wgpu(..)
    // Two sentences, of three words and two, end to end with no padding.
    let segments = Segments::from_lengths(&[3, 2], &device).unwrap();
    let words = Tensor::<2>::ones([5, 8], &device).require_grad();
    let sentences = segment_mean(seq2col(words.clone(), &segments, 1), &segments);
    let grads = cumsum(sentences, -1).sum().backward();
    assert_eq!(words.grad(&grads).unwrap().dims(), [5, 8]);
}

#[test]
fn embedding_bag_of_texts() -> Outcome {
    let device = Device::flex();
    let table = Tensor::<2>::ones([1000, 2], &device);

    let ids = Ids::from_slice(&[17, 4, 999, 4, 52], 1000, &device)?;
    let texts = Segments::from_lengths(&[3, 2], &device)?;
    let vectors = embedding_bag(table, &ids, &texts, BagMode::Mean);

    assert_eq!(vectors.into_data().to_vec::<f32>()?, [1.0; 4]);
    Ok(())
}

#[test]
fn attention_over_padded_segments() -> Outcome {
    let device = Device::flex();
    let attention = MultiHeadAttentionConfig::new(4, 2).init(&device);
    let segments = Segments::from_lengths(&[3, 2], &device)?;
    let x = Tensor::<2>::ones([5, 4], &device);

    let batch = pad(x, &segments, PadOptions::new());
    let mask = padding_mask(&segments, segments.longest());
    let attended = attention
        .forward(MhaInput::self_attn(batch).mask_pad(mask))
        .context;
    let x = unpad(attended, &segments);

    // Equal rows give equal results, unless the padding is attended to.
    assert_eq!(x.dims(), [5, 4]);
    assert!(
        x.clone()
            .narrow(0, 0, 2)
            .all_close(x.narrow(0, 3, 2), None, Some(1e-5))
    );
    Ok(())
}

#[test]
fn weights_from_pytorch() -> Outcome {
    let (device, folder) = (Device::flex(), tempfile::tempdir()?);
    let path = folder.path().join("maxout.safetensors");
    let [saved, mut model] = [(); 2].map(|()| MaxoutConfig::new(2, 4).init(&device));
    saved
        .save_into(&mut SafetensorsStore::from_file(&path).with_to_adapter(BurnToPyTorchAdapter))?;

    let mut store = SafetensorsStore::from_file(path).with_from_adapter(PyTorchToBurnAdapter);
    let loaded = model.load_from(&mut store)?;
    assert!(loaded.unused.is_empty());

    let [found, expected] = [model, saved].map(|layer| layer.linear.weight.val().into_data());
    assert_eq!(found, expected);
    Ok(())
}
