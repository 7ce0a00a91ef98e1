//! A model of your own on kgdial's kernels and autodiff: a BiLSTM reads a question, and relation
//! attention picks the edge of the graph that answers it.
//!
//! `cargo run --example own_model`

use kgdial::Result;
use kgdial::compute::{
    Device, DeviceChoice, Ids, Optimizer, Program, Recorder, Segments, Tensor, UpdateRule, Weight,
    Weights,
};
use kgdial::graph::{EntityId, Graph, Names};
use ndarray::Array2;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const UNITS: usize = 8;
const WIDTH: usize = 12;

const TRAINING: [(&str, &str); 8] = [
    ("who directed it", "directed by"),
    ("who was the director", "directed by"),
    ("when did it come out", "release year"),
    ("what year was it", "release year"),
    ("what kind of film is it", "genre"),
    ("what is the genre", "genre"),
    ("who acted in it", "starring"),
    ("who is the star", "starring"),
];
const UNSEEN: [&str; 3] = ["who is the director", "what year did it come out", "what genre is it"];

/// Questions about entities, as flat arrays. Nothing is padded.
struct Batch {
    words: Vec<u32>,
    word_offsets: Vec<u32>,
    /// The relation of each edge that leaves each question's entity.
    relations: Vec<u32>,
    edge_offsets: Vec<u32>,
}

impl Batch {
    fn new(graph: &Graph, vocabulary: &Names, questions: &[(&str, EntityId)]) -> Self {
        let (words, relations) = Default::default();
        let mut it = Self { words, word_offsets: vec![0], relations, edge_offsets: vec![0] };
        for &(text, entity) in questions {
            it.words.extend(text.split(' ').filter_map(|word| vocabulary.id(word)));
            it.word_offsets.push(it.words.len() as u32);
            it.relations.extend(&graph.edge_relations()[graph.edges(entity)]);
            it.edge_offsets.push(it.relations.len() as u32);
        }
        it
    }
}

struct Inputs {
    words: Ids,
    sentences: Segments,
    relations: Ids,
    edges: Segments,
}

impl Inputs {
    /// A recording fixes only capacities. Each run may have fewer rows.
    fn record(r: &Recorder<'_>) -> Self {
        let (questions, words, edges) = (r.rows(16), r.rows(256), r.rows(256));
        Self {
            words: r.input_ids(words, 1),
            sentences: r.input_segments(questions, words),
            relations: r.input_ids(edges, 1),
            edges: r.input_segments(questions, edges),
        }
    }

    fn feed(&self, program: &mut Program, batch: &Batch) -> Result<()> {
        program.set_ids(self.words, &batch.words)?;
        program.set_segments(self.sentences, &batch.word_offsets)?;
        program.set_ids(self.relations, &batch.relations)?;
        program.set_segments(self.edges, &batch.edge_offsets)
    }
}

/// The model: each edge's log-probability. Training and inference record the same function.
fn log_probabilities(r: &Recorder<'_>, parameters: [Weight; 4], inputs: &Inputs) -> Tensor {
    let [words, projection, recurrent, relations] = parameters.map(|weight| r.weight(weight));
    let states = r.lstm(r.matmul(words, projection), inputs.words, inputs.sentences, recurrent);
    let queries = r.pool(states, None, inputs.sentences);
    let logits = r.dots((queries.at(inputs.edges.owners()), relations.at(inputs.relations)), &[]);
    r.log_softmax(logits, inputs.edges)
}

fn main() -> Result<()> {
    let (graph, _) = Graph::parse(include_str!("data/films.tsv"))?;
    let mut vocabulary = Names::new();
    TRAINING.iter().flat_map(|(text, _)| text.split(' ')).for_each(|it| _ = vocabulary.insert(it));

    let mut weights = Weights::new(&Device::open(DeviceChoice::Auto, 0)?);
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut random = |rows, cols| {
        let value = || rng.random_range(-0.1..0.1);
        weights.add(Array2::from_shape_simple_fn((rows, cols), value).view())
    };
    let parameters = [
        random(vocabulary.len(), WIDTH)?,
        random(WIDTH, 2 * 4 * UNITS)?,
        random(2 * UNITS, 4 * UNITS)?,
        random(graph.relations().len(), 2 * UNITS)?,
    ];
    let mut optimizer = Optimizer::new(&mut weights, &parameters, UpdateRule::ADAMW, 0.02)?;

    // The loss is the cross-entropy of the edges with the asked relation.
    let r = Recorder::new(&weights);
    let inputs = Inputs::record(&r);
    let gold = r.input(inputs.edges.items(), 1);
    let loss = r.output(r.scale(r.mul(log_probabilities(&r, parameters, &inputs), gold), -1.0));
    let mut step = r.minimize(loss, &optimizer)?;

    let film = graph.entity("Vertigo")?;
    inputs.feed(&mut step, &Batch::new(&graph, &vocabulary, &TRAINING.map(|it| (it.0, film))))?;
    let offered = &graph.edge_relations()[graph.edges(film)];
    let marks = TRAINING.iter().flat_map(|&(_, asked)| {
        let names = graph.relations();
        offered.iter().map(move |&relation| f32::from(names.name(relation) == asked))
    });
    step.set_slice(gold, &marks.collect::<Vec<_>>())?;
    for number in 1..=100 {
        optimizer.step(&mut step, &mut weights)?;
        step.wait()?;
        if number % 25 == 1 {
            eprintln!("step {number}: loss {:.3}", step.get(loss)?.sum());
        }
    }

    let r = Recorder::new(&weights);
    let inputs = Inputs::record(&r);
    let best = r.top_k(log_probabilities(&r, parameters, &inputs), inputs.edges, 1);
    let best = r.output_ids(best.items);
    let mut inference = r.compile()?;
    let film = graph.entity("Alien")?;
    for text in UNSEEN {
        inputs.feed(&mut inference, &Batch::new(&graph, &vocabulary, &[(text, film)]))?;
        inference.run(&weights)?;
        let edge = graph.edges(film).start + inference.get_ids(best)?[0] as usize;
        println!("Alien: {text}? {}", graph.entities().name(graph.edge_targets()[edge]));
    }
    Ok(())
}
