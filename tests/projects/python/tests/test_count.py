from multiprocessing import Pool

from wordcount import count_words


def test_any_white_space_separates_words() -> None:
    assert count_words("one  two\tthree\nfour") == 4


def test_texts_are_counted_in_a_pool() -> None:
    with Pool(2) as pool:
        assert pool.map(count_words, ["", "one", "one two"]) == [0, 1, 2]
