//! An extractive summary that needs no model and no list of any language's words.

use std::collections::{BTreeSet, HashMap};

use serde_json::{Value as Json, json};

use super::words;
use super::words::whole;
use crate::failure::Failure;
use crate::pipeline::component::StepOutput;
use crate::util::text::{clip, counted, one_line};

/// Shorter words are mostly grammar, in the languages that have spaces.
const SHORTEST_WORD: usize = 4;
const SENTENCE_CHARS: usize = 500;
/// Keeps a heading or a fragment from winning on density alone.
const LENGTH_CUSHION: f64 = 10.0;
/// What a word is still worth once a chosen sentence has it, so that the next one adds something new.
const WORTH_ONCE_COVERED: f64 = 0.25;

pub fn pick(text: &str, params: &Json) -> Result<StepOutput, Failure> {
    let sentences = words::sentences(text, true);
    let long_words = |sentence: &&str| -> BTreeSet<String> {
        words::words(sentence).filter(|word| words::length(word) >= SHORTEST_WORD).map(str::to_lowercase).collect()
    };
    let vocabularies: Vec<BTreeSet<String>> = sentences.iter().map(long_words).collect();
    let mut worth: HashMap<&str, f64> = HashMap::new();
    vocabularies.iter().flatten().for_each(|word| *worth.entry(word).or_default() += 1.0);
    worth.values_mut().for_each(|sentences_with_it| *sentences_with_it = sentences_with_it.ln() + 0.1);

    let mut chosen = BTreeSet::new();
    for _ in 0..whole(&params["count"]) {
        let score = |i: usize| {
            let covered: f64 = vocabularies[i].iter().map(|word| worth[word.as_str()]).sum();
            // Writers tend to put the point first.
            covered / (vocabularies[i].len() as f64 + LENGTH_CUSHION) * (1.0 + 1.0 / (i + 1) as f64)
        };
        let unchosen = (0..sentences.len()).rev().filter(|i| !chosen.contains(i)).map(|i| (i, score(i)));
        let Some((best, _)) = unchosen.max_by(|(_, one), (_, other)| one.total_cmp(other)) else { break };
        chosen.insert(best);
        for word in &vocabularies[best] {
            worth.entry(word).and_modify(|worth| *worth *= WORTH_ONCE_COVERED);
        }
    }
    let unmarked =
        |i: usize| sentences[i].trim_start_matches(['#', '>', '•']).trim_start_matches("- ").trim_start_matches("* ");
    let picked: Vec<String> = chosen.into_iter().map(|i| clip(&one_line(unmarked(i)), SENTENCE_CHARS)).collect();
    let extract = picked.iter().map(|sentence| format!("- {sentence}")).collect::<Vec<_>>().join("\n");
    Ok(StepOutput::new(json!({"sentences": picked, "n_sentences": sentences.len()})).publish("extract", extract))
}

pub fn describe(result: &Json) -> Vec<String> {
    let picked = result["sentences"].as_array().map_or(0, Vec::len);
    let headline = format!("Picked {picked} of {}", counted(whole(&result["n_sentences"]), "sentence"));
    vec![headline, "They are quoted as written; no model chose or changed them.".to_owned()]
}
