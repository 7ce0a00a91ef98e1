//! The input encoder: sentence, dialog and entities, mixed by modality attention (Eq. 2 and 3).

use ndarray::Array2;

use super::parameters::{Init, Layer, Parameters};
use super::{Purpose, Tables};
use crate::Result;
use crate::compute::{Ids, Recorder, Segments, Tensor, Weight, Weights};
use crate::walker::batch::Inputs;
use crate::walker::knowledge::Knowledge;
use crate::walker::{Modalities, Preset};

/// The name of the word vectors in a model file.
pub(in crate::walker) const WORDS: &str = "encoder.words";
/// The most values in a table of projected words: 128 MiB.
const MAX_PROJECTED: usize = 1 << 25;
/// How hard the encoder works against the domain classifier.
const REVERSAL: f32 = -0.1;

/// A BiLSTM with additive attention pooling, projected to the entities' space.
struct SequenceEncoder {
    input: Layer,
    recurrent: Weight,
    keys: Layer,
    query: Layer,
    projection: Layer,
}

/// What a [`SequenceEncoder`] makes of a batch of sequences.
#[derive(Clone, Copy)]
pub(in crate::walker) struct Encoding {
    /// A row for each item.
    pub states: Tensor,
    pub attention: Tensor,
    /// A row for each sequence; zeros for an empty one.
    pub pooled: Tensor,
}

impl SequenceEncoder {
    fn new(
        p: &mut Parameters,
        name: &str,
        input: usize,
        hidden: usize,
        output: usize,
    ) -> Result<Self> {
        let bound = Init::Uniform((hidden as f32).sqrt().recip());
        Ok(Self {
            input: p.layer(&format!("{name}.input"), &[input], 8 * hidden)?,
            recurrent: p.trained(&format!("{name}.recurrent"), (2 * hidden, 4 * hidden), bound)?,
            keys: p.layer(&format!("{name}.keys"), &[2 * hidden], hidden)?,
            query: p.layer_with(&format!("{name}.query"), &[hidden], 1, None)?,
            projection: p.layer_with(&format!("{name}.projection"), &[2 * hidden], output, None)?,
        })
    }

    /// `inputs` has been through the layer `input`.
    fn encode(
        &self,
        r: &Recorder<'_>,
        inputs: Tensor,
        items: Ids,
        sequences: Segments,
    ) -> Encoding {
        let states = r.lstm(inputs, items, sequences, r.weight(self.recurrent));
        let scores = self.query.apply(r, &[r.tanh(self.keys.apply(r, &[states]))]);
        let attention = r.softmax(scores, sequences);
        Encoding { states, attention, pooled: r.pool(states, Some(attention), sequences) }
    }
}

pub(super) struct Encoder {
    sentence: Option<(Weight, SequenceEncoder)>,
    dialog: Option<SequenceEncoder>,
    /// It gives the modalities' gates, or for the baselines their mixture itself.
    mixer: Layer,
    attends: bool,
    /// Whether each start is encoded by itself, not as the mean of its turn's.
    separate_starts: bool,
    domains: Option<Layer>,
    /// The width of [`Encoded::context`].
    pub width: usize,
}

/// The encoder's view of each start.
pub(in crate::walker) struct Encoded {
    /// The start's own vector.
    pub entity: Tensor,
    /// x̄, followed by the domain's logits in an adversarial model.
    pub context: Tensor,
    pub sentences: Option<Encoding>,
    pub history: Option<Encoding>,
    /// α: a column for each modality.
    pub modality: Option<Tensor>,
    pub domain_logits: Option<Tensor>,
}

impl Encoder {
    pub fn new(p: &mut Parameters, knowledge: &Knowledge) -> Result<Self> {
        let settings = &knowledge.settings;
        let (size, word, hidden) =
            (settings.entity_size, settings.word_size(), settings.hidden_size);
        let sentence = (settings.modalities >= Modalities::Sentence).then(|| -> Result<_> {
            let words = p.trained(WORDS, (knowledge.vocabulary.len(), word), Init::Uniform(0.3))?;
            Ok((words, SequenceEncoder::new(p, "encoder.sentence", word, hidden, size)?))
        });
        let dialog = (settings.modalities == Modalities::Dialog)
            .then(|| SequenceEncoder::new(p, "encoder.dialog", 2 * hidden, hidden, size));
        let modalities = vec![size; settings.modalities as usize + 1];
        let attends = matches!(settings.preset, Preset::Default | Preset::Paper);
        let domains = knowledge.findings.domains.len();
        Ok(Self {
            sentence: sentence.transpose()?,
            dialog: dialog.transpose()?,
            mixer: p.layer(
                "encoder.mixer",
                &modalities,
                if attends { modalities.len() } else { size },
            )?,
            attends,
            separate_starts: settings.preset == Preset::Default,
            domains: (domains > 0)
                .then(|| p.layer("encoder.domains", &[size], domains))
                .transpose()?,
            width: size + domains,
        })
    }

    /// Adds each word's input to the sentence LSTM, which is most of that LSTM's arithmetic.
    pub fn project_words(&self, weights: &mut Weights) -> Result<Option<Weight>> {
        const AT_ONCE: usize = 512;
        let Some((words, encoder)) = &self.sentence else { return Ok(None) };
        let (count, width) = (words.shape().0, 2 * encoder.recurrent.shape().1);
        if count * width > MAX_PROJECTED {
            return Ok(None);
        }
        let r = Recorder::new(weights);
        let ids = r.input_ids(r.rows(AT_ONCE.min(count)), 1);
        let projected = r.output(encoder.input.apply(&r, &[r.gather(r.weight(*words), ids)]));
        let (mut program, mut table) = (r.compile()?, Array2::zeros((count, width)));
        let all: Vec<u32> = (0..count as u32).collect();
        for (words, mut rows) in
            all.chunks(AT_ONCE).zip(table.axis_chunks_iter_mut(ndarray::Axis(0), AT_ONCE))
        {
            program.set_ids(ids, words)?;
            program.run(weights)?;
            rows.assign(&program.get(projected)?);
        }
        weights.add(table.view()).map(Some)
    }

    pub fn encode(
        &self,
        r: &Recorder<'_>,
        tables: &Tables,
        inputs: Inputs,
        purpose: Purpose,
    ) -> Encoded {
        let dropout = purpose.get_dropout();
        let (projected_words, known) = match purpose {
            Purpose::Training { .. } => (None, None),
            Purpose::Search { projected_words, known } => (projected_words, known),
        };
        let turn_of_start = inputs.starts.owners();
        let entity = r.gather(r.weight(tables.entities), inputs.entities);
        let mut modalities = vec![match self.separate_starts {
            true => entity,
            false => r.gather(
                r.pool(entity, Some(super::equal_shares(r, inputs.starts)), inputs.starts),
                turn_of_start,
            ),
        }];

        let sentences = self.sentence.as_ref().map(|(words, encoder)| {
            let (projected, tokens) = match projected_words {
                Some(table) => (r.weight(table), inputs.words),
                None => {
                    // Each distinct word is projected once.
                    let (distinct, tokens) = r.unique(inputs.words, words.shape().0);
                    let words = r.dropout(r.gather(r.weight(*words), distinct), dropout);
                    (encoder.input.apply(r, &[words]), tokens)
                }
            };
            let sentences = encoder.encode(r, projected, tokens, inputs.sentences);
            let last = r.dropout(r.gather(sentences.pooled, inputs.last), dropout);
            modalities.push(encoder.projection.apply(r, &[last]));
            sentences
        });
        let history = self.dialog.as_ref().zip(sentences).map(|(encoder, sentences)| {
            let vectors = known.map_or(sentences.pooled, |known| r.add(sentences.pooled, known));
            let history = encoder.encode(
                r,
                encoder.input.apply(r, &[r.dropout(vectors, dropout)]),
                inputs.earlier,
                inputs.history,
            );
            let projected = encoder.projection.apply(r, &[r.dropout(history.pooled, dropout)]);
            modalities.push(r.gather(projected, turn_of_start));
            history
        });

        let mixed = self.mixer.apply(r, &modalities);
        let (mixed, modality) = if self.attends {
            let choices = r.equal_segments(entity.rows(), modalities.len());
            let alpha = r.softmax(r.reshape(r.sigmoid(mixed), choices.items(), 1), choices);
            let stacked = r.reshape(
                r.concat(modalities[0], &modalities[1..]),
                choices.items(),
                entity.cols(),
            );
            (
                r.pool(stacked, Some(alpha), choices),
                Some(r.reshape(alpha, entity.rows(), modalities.len())),
            )
        } else {
            (r.tanh(mixed), None)
        };

        // Eq. 9.
        let domain_logits =
            self.domains.as_ref().map(|it| it.apply(r, &[r.scale_gradient(mixed, REVERSAL)]));
        let context =
            self.domains.as_ref().map_or(mixed, |it| r.concat(mixed, &[it.apply(r, &[mixed])]));
        Encoded { entity, context, sentences, history, modality, domain_logits }
    }
}
