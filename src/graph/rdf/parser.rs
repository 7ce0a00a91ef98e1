//! Runs the parser of an RDF syntax. The triples of all named graphs are merged.
//!
//! IRIs serve only as names here, so the parsers are lenient. An IRI is checked only for the
//! characters that show a missing `>`.

use oxrdf::{GraphName, NamedOrBlankNode, Quad, Term, Triple};
use oxttl::{NQuadsParser, NTriplesParser, TriGParser, TurtleParser, TurtleSyntaxError};

use super::Syntax;
use crate::graph::ReadReport;
use crate::store::Input;
use crate::{Error, Result};

const BASE_IRI: &str = "file:///";

type Quads<'a> = Box<dyn Iterator<Item = Result<Quad, TurtleSyntaxError>> + 'a>;

/// Calls `visit` with each triple.
pub(super) fn parse(
    input: &Input,
    syntax: Syntax,
    skip_bad_lines: bool,
    report: &mut ReadReport,
    visit: &mut impl FnMut(Triple) -> Result<()>,
) -> Result<()> {
    match syntax {
        Syntax::N3 | Syntax::RdfXml | Syntax::JsonLd => parse_with_oxrdfio(input, syntax, visit),
        Syntax::NTriples | Syntax::NQuads if skip_bad_lines => {
            for (line, text) in (1..).zip(input.text().lines().flat_map(|line| line.split('\r'))) {
                match create_parser(syntax, text).collect::<Result<Vec<Quad>, _>>() {
                    Ok(quads) if !quads.iter().any(has_unclosed_iri) => {
                        quads.into_iter().try_for_each(|quad| visit(quad.into()))?;
                    }
                    _ => report.skip("invalid RDF", line),
                }
            }
            Ok(())
        }
        _ => create_parser(syntax, input.text()).try_for_each(|quad| match quad {
            Ok(quad) if !has_unclosed_iri(&quad) => visit(quad.into()),
            _ => Err(locate_error(input, syntax, quad.err())),
        }),
    }
}

fn create_parser(syntax: Syntax, text: &str) -> Quads<'_> {
    let to_quad =
        |triple: Result<Triple, _>| triple.map(|triple| triple.in_graph(GraphName::DefaultGraph));
    match syntax {
        Syntax::NTriples => Box::new(NTriplesParser::new().lenient().for_slice(text).map(to_quad)),
        Syntax::NQuads => Box::new(NQuadsParser::new().lenient().for_slice(text)),
        Syntax::Turtle => {
            let parser = TurtleParser::new().lenient().with_base_iri(BASE_IRI);
            Box::new(parser.expect("a valid IRI").for_slice(text).map(to_quad))
        }
        _ => {
            let parser = TriGParser::new().lenient().with_base_iri(BASE_IRI);
            Box::new(parser.expect("a valid IRI").for_slice(text))
        }
    }
}

/// Without its `>`, an IRI extends to the end of a later one.
fn is_unclosed(iri: &[u8]) -> bool {
    memchr::memchr3(b'<', b'\n', b'\r', iri).is_some()
}

fn has_unclosed_iri(quad: &Quad) -> bool {
    let subject =
        if let NamedOrBlankNode::NamedNode(iri) = &quad.subject { iri.as_str() } else { "" };
    let graph = if let GraphName::NamedNode(iri) = &quad.graph_name { iri.as_str() } else { "" };
    let object = match &quad.object {
        Term::NamedNode(iri) => iri.as_str(),
        Term::Literal(literal) => literal.datatype().as_str(),
        _ => "",
    };
    [subject, quad.predicate.as_str(), object, graph].iter().any(|iri| is_unclosed(iri.as_bytes()))
}

/// A missing `>` causes an error on a later line, or none, so a strict parser searches for it.
fn locate_error(input: &Input, syntax: Syntax, error: Option<TurtleSyntaxError>) -> Error {
    let text = input.text().as_bytes();
    let end = error
        .as_ref()
        .map_or(text.len(), |error| text.len().min(error.location().end.offset as usize));
    let parser = TriGParser::new().with_base_iri(BASE_IRI).expect("a valid IRI");
    let unclosed = parser.for_slice(&text[..end]).filter_map(Result::err).find(|error| {
        let span = error.location().start.offset as usize..error.location().end.offset as usize;
        matches!(text.get(span), Some([b'<', iri @ ..]) if !iri.starts_with(b"<") && is_unclosed(iri))
    });
    let cause = match (&unclosed, &error) {
        (None, Some(error)) => error.message(),
        _ => "an IRI has no closing >",
    };
    let line = unclosed.as_ref().or(error.as_ref()).map(|error| error.location().start.line + 1);
    let is_line_based = matches!(syntax, Syntax::NTriples | Syntax::NQuads);
    let hint = if is_line_based { "; --skip-bad-lines skips and counts such lines" } else { "" };
    create_error(input, syntax, line, &format!("{cause}{hint}"))
}

fn create_error(input: &Input, syntax: Syntax, line: Option<u64>, cause: &str) -> Error {
    input.error(line, format!("not valid {syntax}: {}", cause.replace(['\n', '\r'], " ")))
}

#[cfg(feature = "rdf-formats")]
fn parse_with_oxrdfio(
    input: &Input,
    syntax: Syntax,
    visit: &mut impl FnMut(Triple) -> Result<()>,
) -> Result<()> {
    use oxrdfio::{JsonLdProfileSet, RdfFormat, RdfParser};

    let parser = match syntax {
        Syntax::N3 => RdfParser::from_format(RdfFormat::N3).without_named_graphs(),
        Syntax::RdfXml => {
            check_xml_entities(input)?;
            RdfParser::from_format(RdfFormat::RdfXml).lenient()
        }
        _ => {
            // This applies the limit on JSON nesting, which the JSON-LD parser does not have.
            input.json::<serde_json::Value>("JSON-LD")?;
            RdfParser::from_format(RdfFormat::JsonLd { profile: JsonLdProfileSet::empty() })
        }
    };
    // With no document loader, a remote context is an error and is never fetched.
    for quad in parser.with_base_iri(BASE_IRI).expect("a valid IRI").for_slice(input.text()) {
        let quad = quad.map_err(|error| {
            let mut cause = error.to_string();
            if cause.contains("remote context") {
                cause =
                    "a remote @context is never fetched; put its definitions in the file".into();
            }
            create_error(input, syntax, error.location().map(|span| span.start.line + 1), &cause)
        })?;
        visit(quad.into())?;
    }
    Ok(())
}

/// The parser expands XML entities without a limit, so this bounds the length of their expansion.
#[cfg(feature = "rdf-formats")]
fn check_xml_entities(input: &Input) -> Result<()> {
    let mut max_length = 0u64;
    for declaration in input.text().split("<!ENTITY").skip(1) {
        let value = declaration.split('"').nth(1).unwrap_or(declaration);
        let references = value.matches('&').count() as u64;
        max_length = max_length
            .max(references.saturating_mul(max_length).saturating_add(value.len() as u64));
    }
    let reference_count = input.text().matches('&').count() as u64;
    if reference_count.saturating_mul(max_length) > crate::store::MAX_TEXT_BYTES {
        return Err(
            input.error(None, "its XML entities may expand past the limit of 1 GiB of text")
        );
    }
    Ok(())
}

#[cfg(not(feature = "rdf-formats"))]
fn parse_with_oxrdfio(
    input: &Input,
    syntax: Syntax,
    _: &mut impl FnMut(Triple) -> Result<()>,
) -> Result<()> {
    Err(input.error(None, format!("reading {syntax} needs the Cargo feature rdf-formats")))
}
