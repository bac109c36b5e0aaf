//! A long list of messages. Encoded, each takes a fraction of the memory.

use std::marker::PhantomData;

use prost::Message;

#[derive(Clone, Debug, Default)]
pub struct Packed<T>(Vec<Box<[u8]>>, PhantomData<fn() -> T>);

impl<T: Message + Default> Packed<T> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn push(&mut self, message: &T) {
        self.0.push(message.encode_to_vec().into());
    }

    pub fn get(&self, place: usize) -> Option<T> {
        self.0.get(place).map(|bytes| unpack(bytes))
    }

    pub fn iter(&self) -> impl Iterator<Item = T> + Clone {
        self.0.iter().map(|bytes| unpack(bytes))
    }

    /// Frees each as it is taken.
    pub fn drain(&mut self) -> impl Iterator<Item = T> {
        self.0.drain(..).map(|bytes| unpack(&bytes))
    }
}

/// They are bytes that `push` has encoded, so it cannot fail.
fn unpack<T: Message + Default>(bytes: &[u8]) -> T {
    T::decode(bytes).unwrap_or_default()
}

impl<T: Message + Default> FromIterator<T> for Packed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(messages: I) -> Self {
        Self(messages.into_iter().map(|message| message.encode_to_vec().into()).collect(), PhantomData)
    }
}
