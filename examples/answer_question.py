"""Print a prompt that answers a question from only the orders that one user may see.

In a folder made by `sap-assets init --demo`, give the orders' region `scope = true`, remove their
`open_to_all_users`, and sync. Then:

    python answer_question.py emea_clerk "Who ordered notebooks?"

Send the prompt to your language model, and show the sources beside its answer.
"""

import argparse
import sys

from sap_assets import SapAssetsError, Searcher, build_prompt

# Take these from your identity provider, never from the question or the model.
GRANTS = {
    "emea_clerk": [{"region": "EMEA"}],
    "overseas_manager": [{"region": ["AMER", "APJ"]}],
}


def main(user: str, question: str) -> None:
    with Searcher() as searcher:
        # An unknown user has no grants, which is an error rather than a search of everything.
        hits = searcher.search(question, dataset="orders", filters=GRANTS.get(user, []))
    print(build_prompt(question, hits))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("user", help=" or ".join(GRANTS))
    parser.add_argument("question")
    try:
        main(**vars(parser.parse_args()))
    except SapAssetsError as error:
        sys.exit(f"Error: {error}")
