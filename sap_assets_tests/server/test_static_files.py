import mimetypes

from sap_assets_tests.support.serve import serving


def test_the_stylesheet_and_icon_keep_their_types_whatever_the_system_registers(own_site):
    for suffix in (".css", ".svg"):
        mimetypes.add_type("text/plain", suffix)

    with serving(own_site) as server:
        types = [
            server.nobody().get(f"/static/{n}").headers["Content-Type"]
            for n in ("base.css", "icon.svg")
        ]

    assert types == ["text/css; charset=utf-8", "image/svg+xml"]
