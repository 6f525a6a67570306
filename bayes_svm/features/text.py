"""The command line's feature map for a column of free text. It is all data, so a model file can hold it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from bayes_svm.arrays import Array
from bayes_svm.data.cells import as_text
from bayes_svm.data.encoding import Encoder


@dataclass(frozen=True, eq=False, repr=False)
class TextMap:
    """The tf-idf of the words in one `column` of a frame, and then its `others` as they would be encoded alone."""

    column: str
    words: list[str]
    idf: Array
    others: Encoder | None

    @classmethod
    def of(cls, table: pd.DataFrame, column: str) -> TextMap:
        others = Encoder.fit(table.drop(columns=column)) if table.shape[1] > 1 else None
        try:
            vectorizer = TfidfVectorizer().fit(as_text(table[column]))
        except ValueError:
            raise ValueError(f"Column {column!r} holds no words of two letters or more.") from None
        return cls(column, vectorizer.get_feature_names_out().tolist(), vectorizer.idf_, others)

    def __repr__(self) -> str:
        return f"<tf-idf of {len(self.words)} words in {self.column!r}>"

    def __call__(self, table: pd.DataFrame) -> sparse.csr_array:
        parts = [self._vectorizer.transform(as_text(table[self.column]))]
        if self.others:
            parts.append(sparse.csr_array(np.asarray(self.others.transform(table), float)))
        return sparse.csr_array(sparse.hstack(parts, format="csr"))

    def get_feature_names_out(self) -> list[str]:
        # A word has neither ":" nor a space, so this keeps one from sharing a column's name.
        return self.words + [f"column: {name}" for name in (self.others.names if self.others else [])]

    @cached_property
    def _vectorizer(self) -> TfidfVectorizer:
        vectorizer = TfidfVectorizer(vocabulary=self.words)
        vectorizer.idf_ = self.idf
        return vectorizer
