def test_a_path_that_is_not_public_needs_a_sign_in(server):
    assert server.nobody().get("/openapi.json").status_code == 401
    assert server.program("ANNA").get("/openapi.json").status_code == 200
    assert server.browser("ANNA").get("/openapi.json").status_code == 200
