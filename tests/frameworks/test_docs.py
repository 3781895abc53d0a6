from tests.test_docs import each_page, run_examples


@each_page(with_framework=True)
def test_examples_run(page, tmp_path):
    run_examples(page, tmp_path)
