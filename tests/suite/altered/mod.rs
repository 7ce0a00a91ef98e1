//! Model files of every kind that were changed, with the checksum made right again.

mod models;
pub mod parts;

use kgdial::compute::Device;
use kgdial::store::Writer;
use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use crate::support::{Scratch, assert_fails, seeded};
use models::Models;

#[test]
fn an_altered_model_gives_an_answer_or_a_one_line_error() {
    let scratch = Scratch::new();
    let models = Models::new(&scratch.path("model")).unwrap();
    for unaltered in 0..4 * models.originals.len() {
        models.try_edits(unaltered as u8, &[]).unwrap();
    }
    let cases = (any::<u8>(), prop::collection::vec(any::<parts::Edit>(), 1..3));
    let check = |(model, edits): (u8, Vec<_>)| {
        let error = models.try_edits(model, &edits).err();
        prop_assert!(error.iter().all(|error| error.to_string().lines().count() == 1), "{error:?}");
        Ok(())
    };
    TestRunner::new(seeded(400)).run(&cases, check).unwrap();
}

#[test]
fn numbers_that_are_not_finite_are_neither_saved_nor_opened() {
    let scratch = Scratch::new();
    let models = Models::new(&scratch.path("model")).unwrap();
    for (original, value) in models.originals.iter().zip([f32::NAN, f32::INFINITY].iter().cycle()) {
        let mut parts = original.clone();
        let is_float = |tensor: &&mut parts::Tensor| tensor.dtype == safetensors::Dtype::F32;
        parts.tensors.values_mut().rfind(is_float).unwrap().fill(value.to_bits());
        assert_fails(models.try_using(&parts, 0), "holds NaN or infinity");
    }
    let path = scratch.file("kept", "earlier");
    assert_fails(Writer::new("test").tensor("w", &[2], &[0.0, f32::NAN]).save(&path), "not saved");
    assert_eq!(std::fs::read(path).unwrap(), b"earlier");
}

#[test(cpu, cuda, wgpu)]
fn weights_that_overflow_lead_nowhere_outside_the_graph_on_any_device(device: Device) {
    let scratch = Scratch::new();
    let mut models = Models::new(&scratch.path("model")).unwrap();
    let (mut everywhere, mut in_one_entity) =
        (models.originals[0].clone(), models.originals[0].clone());
    let weights = everywhere.tensors.iter_mut().filter(|(name, _)| name.starts_with("weights."));
    for ((_, tensor), value) in weights.zip([f32::MAX, f32::MIN].iter().cycle()) {
        tensor.fill(value.to_bits());
    }
    let entities = in_one_entity.tensors.get_mut("weights.transe.entities").unwrap();
    let width = entities.shape[1];
    entities.bytes[4 * width..8 * width].copy_from_slice(&f32::MAX.to_le_bytes().repeat(width));
    models.device = device;
    // Every id of an answer is looked up by name, which would panic out of range.
    for error in [&everywhere, &in_one_entity].map(|it| models.try_using(it, 1).err()) {
        assert!(error.iter().all(|it| it.to_string().contains("overflowed")), "{error:?}");
    }
}
