//! Detects the RDF syntax of a file.

use std::fmt;

use crate::store::Input;

/// How much of a file's start is examined.
const SAMPLE_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::graph) enum Syntax {
    NTriples,
    NQuads,
    Turtle,
    TriG,
    N3,
    RdfXml,
    JsonLd,
}

impl Syntax {
    /// Detects the syntax by the extension, or by the content where the extension names no format.
    pub fn detect(input: &Input) -> Option<Self> {
        match input.extension().as_str() {
            _ if input.is_converted() => None,
            "nt" | "ntriples" => Some(Self::NTriples),
            "nq" | "nquads" => Some(Self::NQuads),
            "ttl" | "turtle" => Some(Self::Turtle),
            "trig" => Some(Self::TriG),
            "n3" => Some(Self::N3),
            "rdf" => Some(Self::RdfXml),
            "jsonld" => Some(Self::JsonLd),
            "csv" | "tsv" | "json" | "jsonl" => None,
            _ => Self::detect_json_ld(input).or_else(|| Self::detect_by_content(get_sample(input))),
        }
    }

    pub fn detect_json_ld(input: &Input) -> Option<Self> {
        let has_keyword =
            || ["\"@context\"", "\"@id\""].iter().any(|key| get_sample(input).contains(key));
        (input.is_json() && has_keyword()).then_some(Self::JsonLd)
    }

    /// N-Quads includes N-Triples, and TriG includes Turtle.
    fn detect_by_content(sample: &str) -> Option<Self> {
        let lines = sample.split(['\n', '\r']).map(str::trim);
        let lines: Vec<&str> =
            lines.filter(|line| !line.is_empty() && !line.starts_with('#')).take(20).collect();
        let first_line = *lines.first()?;
        let keyword = first_line.split(' ').next()?.to_ascii_lowercase();
        let is_directive = matches!(keyword.trim_start_matches('@'), "prefix" | "base")
            && first_line.contains('<')
            || keyword == "@version";
        let starts_with_term = |line: &str| line.starts_with('<') || line.starts_with("_:");
        let is_quad = |line: &&&str| {
            oxttl::NQuadsParser::new().lenient().for_slice(**line).all(|quad| quad.is_ok())
        };
        if ["<?xml", "<rdf:RDF", "<!DOCTYPE rdf"].iter().any(|start| first_line.starts_with(start))
        {
            Some(Self::RdfXml)
        } else if is_directive {
            Some(Self::TriG)
        } else if !starts_with_term(first_line) {
            None
        } else if lines.iter().filter(is_quad).count() * 2 >= lines.len() {
            Some(Self::NQuads)
        } else {
            // Delimited triples may have names in angle brackets, but end no line as a statement ends.
            let ends_statement =
                |line: &&str| [" .", ">.", "\".", "}"].iter().any(|end| line.ends_with(end));
            lines.iter().any(ends_statement).then_some(Self::TriG)
        }
    }
}

fn get_sample<'a>(input: &'a Input) -> &'a str {
    &input.text()[..input.text().floor_char_boundary(SAMPLE_BYTES)]
}

impl fmt::Display for Syntax {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NTriples => "N-Triples",
            Self::NQuads => "N-Quads",
            Self::Turtle => "Turtle",
            Self::TriG => "TriG",
            Self::N3 => "N3",
            Self::RdfXml => "RDF/XML",
            Self::JsonLd => "JSON-LD",
        })
    }
}
