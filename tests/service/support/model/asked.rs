//! A request that the mock got.

use std::collections::HashMap;

use serde_json::Value as Json;

#[derive(Clone, Debug)]
pub struct Asked {
    /// In the shape of Chat Completions, whichever API it came by.
    pub body: Json,
    /// As it was sent.
    pub raw: Json,
    pub target: String,
    pub headers: HashMap<String, String>,
    /// The whole answer has been written.
    pub answered: bool,
}

/// A message that has files has its text in its first part.
fn text_in(message: &Json) -> &str {
    message["content"].as_str().or(message["content"][0]["text"].as_str()).unwrap()
}

impl Asked {
    pub fn messages(&self) -> &[Json] {
        self.body["messages"].as_array().unwrap()
    }

    pub fn content(&self, index: usize) -> &str {
        text_in(&self.messages()[index])
    }

    pub fn last(&self) -> &str {
        self.content(self.messages().len() - 1)
    }

    /// `Project` gives each agent the instructions "I am <name>."
    pub fn agent(&self) -> &str {
        if self.content(0).starts_with("You review another agent's work") {
            return "@review";
        }
        self.content(0).split_once("I am ").and_then(|(_, rest)| rest.split_once('.')).map_or("", |(name, _)| name)
    }

    pub fn offered(&self) -> Vec<&str> {
        self.body["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].as_str().unwrap())
            .collect()
    }

    /// From 1, within one conversation.
    pub fn turn(&self) -> usize {
        1 + self.messages().iter().filter(|message| message["role"] == "assistant").count()
    }

    pub fn is_plan(&self) -> bool {
        self.content(0).contains("Plan how to delegate")
    }

    pub fn holds(&self, text: &str) -> bool {
        (0..self.messages().len()).any(|index| self.content(index).contains(text))
    }

    pub fn tool_results(&self) -> Vec<&str> {
        self.messages().iter().filter(|message| message["role"] == "tool").map(text_in).collect()
    }

    pub fn is_summary(&self) -> bool {
        self.content(0).starts_with("You summarize the earlier part")
    }

    /// The data URL of each image and PDF, in order.
    pub fn files(&self) -> Vec<&str> {
        let parts = self.messages().iter().filter_map(|message| message["content"].as_array()).flatten();
        parts.filter_map(|part| part["image_url"]["url"].as_str().or(part["file"]["file_data"].as_str())).collect()
    }
}
