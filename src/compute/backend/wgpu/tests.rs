//! What needs a say in how the adapter is opened.

use ndarray::{Array2, array};

use super::*;
use crate::compute::{Device, NONE, Optimizer, Recorder, UpdateRule, Weights};
use crate::harness::{Fixture, SkipReason, skip_unless_required};

impl Fixture for Wgpu {
    fn open(backend: &str) -> Result<Self, SkipReason> {
        Self::open(0, 1, Allowance::ALL).map_err(|error| skip_unless_required(backend, error))
    }
}

#[test]
fn only_an_old_lavapipe_is_refused() {
    assert!(cuts_loops_short("llvmpipe", "Mesa 22.3.6 (LLVM 15.0.6)"));
    assert!(!cuts_loops_short("llvmpipe", "Mesa 25.0.7 (LLVM 15.0.6)"));
    assert!(!cuts_loops_short("radv", "Mesa 22.3.6"));
}

#[test(wgpu)]
fn a_lost_device_is_an_error(backend: Wgpu) {
    let raw = backend.context.device.clone();
    let mut weights = Weights::new(&Device::new(Arc::new(backend)));
    let w = weights.add(array![[1.0, 2.0]].view()).unwrap();
    let r = Recorder::new(&weights);
    let out = r.output(r.scale(r.weight(w), 2.0));
    let mut program = r.compile().unwrap();
    program.run(&weights).unwrap();
    assert_eq!(program.get_slice(out).unwrap(), [2.0, 4.0]);

    assert!(!weights.device().is_lost());
    raw.destroy();
    for _ in 0..2 {
        assert!(matches!(program.run(&weights), Err(Error::Device(_))));
        assert!(program.get_slice(out).is_err());
        assert!(matches!(weights.read(w), Err(Error::Device(_))));
        assert!(matches!(weights.add(array![[1.0]].view()), Err(Error::Device(_))));
    }
    // wgpu reports a real loss at once, and a destruction at the next poll.
    let _ = raw.poll(wgpu::PollType::Poll);
    assert!(weights.device().is_lost());
}

#[test(wgpu)]
fn an_adapter_reopens_without_subgroups_under_another_fingerprint(backend: Wgpu) {
    let reopened = backend.open_without_subgroups().map(Result::unwrap);
    assert_eq!(reopened.is_some(), backend.description().contains("subgroups"));
    if let Some(reopened) = reopened {
        assert!(!reopened.description().contains("subgroups"));
        assert!(reopened.open_without_subgroups().is_none());
        assert_ne!(reopened.get_fingerprint(), backend.get_fingerprint());
        use_a_table(&Device::new(reopened), 1001).unwrap();
    }
}

#[test(wgpu)]
fn a_weight_is_copied_in_pieces(backend: Wgpu) {
    let words: Vec<u32> = (0..memory::PIECE_WORDS as u32 + 3).collect();
    let mut read = vec![0; words.len()];
    backend.store(&words).unwrap().read(&mut read).unwrap();
    assert!(read == words);
}

/// Looks rows up in every way, and then trains them. Gives every result, and the table last.
fn use_a_table(device: &Device, rows: usize) -> Result<Vec<Vec<f32>>> {
    let mut weights = Weights::new(device);
    let values =
        Array2::from_shape_fn((rows, 12), |(row, col)| ((row * 31 + col * 17) as f32).sin());
    let w = weights.add(values.view())?;
    let mut optimizer = Optimizer::new(&mut weights, &[w], UpdateRule::ADAMW, 0.1)?;
    // Both sides of each window's edge, and of the table's.
    let edges = [0, 319, 320, 639, 640, 959, 960, rows as u32 - 1, rows as u32, NONE];
    let spread = |count: usize, step: usize| -> Vec<u32> {
        (0..count).map(|it| edges[it * step % edges.len()]).collect()
    };

    let r = Recorder::new(&weights);
    let (table, items) = (r.weight(w), r.rows(70));
    let (ids, negatives) = (r.input_ids(items, 1), r.input_ids(items, 3));
    let segments = r.input_segments(r.rows(2), items);
    let gathered = r.gather(table, ids);
    let queries = r.tanh(gathered);
    let outputs = [
        gathered,
        r.dots((queries.into(), table.at(ids)), &[]),
        r.dots((table.at(ids), queries.into()), &[]),
        r.pool(table.at(ids), None, segments),
        r.hinge_rank(r.scale(queries, -1.0), table, ids, negatives),
    ]
    .map(|it| r.output(it));
    let mut program = r.compile()?;
    program.set_ids(ids, &spread(70, 1))?;
    program.set_ids(negatives, &spread(210, 7))?;
    program.set_segments(segments, &[0, 3, 70])?;
    program.run(&weights)?;
    let mut results = outputs.map(|it| program.get_slice(it).unwrap().to_vec()).to_vec();

    let r = Recorder::new(&weights);
    let ids = r.input_ids(r.rows(10), 1);
    let loss = r.gather(r.weight(w), ids);
    let mut program = r.minimize(loss, &optimizer)?;
    program.set_ids(ids, &edges)?;
    optimizer.step(&mut program, &mut weights)?;
    program.wait()?;
    results.push(weights.read(w)?.into_iter().collect());
    Ok(results)
}

#[test(wgpu)]
fn a_table_may_be_larger_than_a_binding(_: Wgpu) {
    // 320 rows of the table, so it takes four windows.
    let allowance = Allowance { binding_bytes: 16 << 10, ..Allowance::PORTABLE };
    let backend = Wgpu::open(0, 1, allowance).unwrap();
    let device = Device::new(Arc::new(backend));
    let expected = use_a_table(&Device::cpu(1).unwrap(), 1001).unwrap();
    for (got, expected) in use_a_table(&device, 1001).unwrap().iter().zip(expected) {
        assert!(got.len() == expected.len() && expected.iter().any(|&it| it != 0.0));
        assert!(
            got.iter().zip(&expected).all(|(a, b)| (a - b).abs() < 1e-4),
            "{got:?} {expected:?}"
        );
    }

    let weights = Weights::new(&device);
    let r = Recorder::new(&weights);
    let _ = r.output(r.tanh(r.input(r.rows(1001), 12)));
    assert!(r.compile().err().unwrap().to_string().contains("binds at most 16384"));
}
