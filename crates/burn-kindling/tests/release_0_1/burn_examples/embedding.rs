//! The examples of the embedding bags.

use burn::tensor::{Device, Int, Tensor};
use burn_kindling::{BagMode, Ids, Segments, embedding_bag, weighted_embedding_bag};

use crate::Outcome;

#[test]
fn ids_example() {
    let device = burn::tensor::Device::flex();
    let ids = Ids::from_slice(&[4, 0, 4], 5, &device).unwrap();
    assert_eq!((ids.len(), ids.limit()), (3, 5));
    assert_eq!(
        ids.to_tensor().into_data().to_vec::<i32>().unwrap(),
        [4, 0, 4]
    );
}

#[test]
fn ids_from_slice_example() {
    let device = burn::tensor::Device::flex();
    let error = Ids::from_slice(&[4, 5], 5, &device).unwrap_err();
    assert_eq!(
        error.to_string(),
        "id 5 at index 1 is out of range for 5 rows"
    );
}

#[test]
fn ids_from_tensor_example() {
    let device = Device::flex();
    let tensor = Tensor::<2, Int>::from_ints([[4, 0], [1, 1]], &device);
    assert_eq!(Ids::from_tensor(tensor, 5).unwrap().len(), 4);
}

#[test]
fn ids_hashed_example() {
    let device = Device::flex();
    let (hashes, seed) = (2, 5);
    let ids = Ids::hashed(
        Tensor::<2, Int>::from_ints([[0, 0]], &device),
        1000,
        hashes,
        seed,
    );
    assert_eq!(
        ids.to_tensor().into_data().to_vec::<i32>().unwrap(),
        [62, 535, 896, 275]
    );
}

#[test]
fn ids_to_device_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let other = burn::tensor::Device::flex();
    let moved = Ids::from_slice(&[4, 0], 5, &device)?.to_device(&other);
    assert_eq!(moved.device(), other);
    Ok(())
}

#[test]
fn ids_to_tensor_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    let ids = Ids::from_slice(&[4, 0], 5, &device)?;
    assert_eq!(ids.to_tensor().into_data().to_vec::<i32>()?, [4, 0]);
    Ok(())
}

#[test]
fn ids_device_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.device(), device);
    Ok(())
}

#[test]
fn ids_len_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.len(), 2);
    Ok(())
}

#[test]
fn ids_is_empty_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert!(Ids::from_slice(&[], 5, &device)?.is_empty());
    Ok(())
}

#[test]
fn ids_limit_example() -> Outcome {
    let device = burn::tensor::Device::flex();
    assert_eq!(Ids::from_slice(&[4, 0], 5, &device)?.limit(), 5);
    Ok(())
}

#[test]
fn embedding_bag_example() -> Outcome {
    let device = Device::flex();
    let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
    let ids = Ids::from_slice(&[0, 2, 1, 1], 3, &device)?;
    let pairs = embedding_bag(table.clone(), &ids, 2, BagMode::Sum);
    assert_eq!(pairs.into_data().to_vec::<f32>()?, [101.0, 20.0]);

    let segments = Segments::from_lengths(&[3, 0, 1], &device)?;
    let ragged = embedding_bag(table, &ids, &segments, BagMode::Max);
    assert_eq!(ragged.into_data().to_vec::<f32>()?, [100.0, 0.0, 10.0]);
    Ok(())
}

#[test]
fn weighted_embedding_bag_example() -> Outcome {
    let device = Device::flex();
    let table = Tensor::<2>::from_floats([[1.0], [10.0], [100.0]], &device);
    let ids = Ids::from_slice(&[0, 2], 3, &device)?;
    let weights = Tensor::<1>::from_floats([3.0, 0.5], &device);
    let pooled = weighted_embedding_bag(table, &ids, weights, 2, BagMode::Sum);
    assert_eq!(pooled.into_data().to_vec::<f32>()?, [53.0]);
    Ok(())
}
