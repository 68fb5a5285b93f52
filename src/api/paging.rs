//! Pagination. A page token grants no access, and is valid only for the query that it came from.

use futures::{Stream, TryStreamExt};
use prost::Message;
use sha2::{Digest, Sha256};

use super::error::{ApiError, invalid};
use crate::run::RunId;

pub const PAGE_BYTES: usize = 3 << 20;

#[derive(Clone)]
pub struct Pager {
    pub size: usize,
    /// Where the last page stopped.
    pub after: Option<String>,
    query: String,
}

impl Pager {
    /// `query` is the request without its paging fields. A `size` of 0 means `usual`.
    pub fn new(query: &impl Message, size: i32, token: &str, usual: usize, max: usize) -> Result<Self, ApiError> {
        let size = usize::try_from(size).map_err(|_| invalid("page_size", "it cannot be negative"))?;
        let query = hex::encode(&Sha256::digest(query.encode_to_vec())[..6]);
        let after = match token {
            "" => None,
            token => {
                let place =
                    token.strip_prefix(&query).and_then(|place| String::from_utf8(hex::decode(place).ok()?).ok());
                Some(place.ok_or_else(foreign_token)?)
            }
        };
        Ok(Self { size: if size == 0 { usual } else { size.min(max) }, after, query })
    }

    /// Returns as many `items` as fit in a page, and the next page's token, which is empty if none are left. `place`
    /// gives an item's key, after which the next page starts.
    pub fn fill<T: Message>(&self, items: impl IntoIterator<Item = T>, place: impl Fn(&T) -> &str) -> (Vec<T>, String) {
        let mut page = Vec::<T>::new();
        let mut bytes = 0;
        for item in items {
            bytes += item.encoded_len();
            if let Some(last) = page.last().filter(|_| self.is_full(page.len(), bytes)) {
                let token = self.token(place(last));
                return (page, token);
            }
            page.push(item);
        }
        (page, String::new())
    }

    /// As `fill`, for items of several runs that are read as they are needed. Each comes with its number in its run.
    pub async fn fill_from_runs<T: Message, E>(
        &self,
        items: impl Stream<Item = Result<(u64, T), E>>,
        run_of: impl Fn(&T) -> &str,
    ) -> Result<(Vec<T>, String), E> {
        let mut items = std::pin::pin!(items);
        let mut page = Vec::<T>::new();
        let mut bytes = 0;
        let mut last_number = 0;
        while let Some((number, item)) = items.try_next().await? {
            bytes += item.encoded_len();
            if let Some(last) = page.last().filter(|_| self.is_full(page.len(), bytes)) {
                let token = self.token(&format!("{}/{last_number}", run_of(last)));
                return Ok((page, token));
            }
            last_number = number;
            page.push(item);
        }
        Ok((page, String::new()))
    }

    /// For a page that holds items of several kinds.
    pub fn page_by_place(&self) -> Page<'_> {
        Page { pager: self, items: 0, bytes: 0, last: String::new(), has_more: false }
    }

    /// Where the last page of `fill_from_runs` stopped.
    pub fn place_in_run(&self) -> Result<Option<(RunId, u64)>, ApiError> {
        let read = |place: &str| {
            place.rsplit_once('/').and_then(|(run, number)| Some((RunId::new(run), number.parse().ok()?)))
        };
        self.after.as_deref().map(|place| read(place).ok_or_else(foreign_token)).transpose()
    }

    /// Where the last page stopped, if its places are numbers.
    pub fn place_as_number(&self) -> Result<Option<usize>, ApiError> {
        self.after.as_deref().map(|place| place.parse().map_err(|_| foreign_token())).transpose()
    }

    /// `bytes` include those of the item that would come next.
    fn is_full(&self, items: usize, bytes: usize) -> bool {
        items == self.size || bytes > PAGE_BYTES
    }

    fn token(&self, place: &str) -> String {
        format!("{}{}", self.query, hex::encode(place))
    }
}

/// Is offered all the items in the order of their places, and picks those of one page.
pub struct Page<'a> {
    pager: &'a Pager,
    items: usize,
    bytes: usize,
    last: String,
    has_more: bool,
}

impl Page<'_> {
    pub fn takes(&mut self, place: String, bytes: usize) -> bool {
        if self.pager.after.as_ref().is_some_and(|after| place <= *after) {
            return false;
        }
        self.bytes += bytes;
        self.has_more |= self.items > 0 && self.pager.is_full(self.items, self.bytes);
        if !self.has_more {
            self.items += 1;
            self.last = place;
        }
        !self.has_more
    }

    pub fn next_token(&self) -> String {
        if self.has_more { self.pager.token(&self.last) } else { String::new() }
    }
}

fn foreign_token() -> ApiError {
    invalid("page_token", "it does not come from this query")
}
