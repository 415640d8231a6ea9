import threading

from nearbayes.server.service.predictor import Predictor


def test_typing_a_text(serve, browser):
    browser.open((service := serve("texts")).url, width=360)
    browser.wait_for("one of 3 classes")
    browser.driver.switch_to.active_element.send_keys("password <img/src=x>")
    browser.wait_for("<img/src=x>", "#nearest")
    browser.wait_for("<b>login</b>", "#spoken")
    assert "password" in browser.text("#reasons")
    assert browser.run("return document.images.length") == 0
    assert not browser.overflows()
    browser.find("#clear").click()
    browser.find("textarea").send_keys("طرد توصيل")
    browser.wait_for("شحن", "#verdict")
    assert browser.find("textarea:dir(rtl)") and browser.find("#nearest .quote:dir(rtl)")
    loaded = browser.run("return performance.getEntriesByType('resource').map(one => one.name)")
    assert all(address.startswith(service.url) for address in loaded)
    assert browser.errors() == []


def test_a_slow_answer_does_not_outlast_a_newer_one(serve, browser, monkeypatch):
    browser.open(serve("texts").url)
    explain, release, answered = Predictor.explain, threading.Event(), []

    def slow(self, rows, neighbours):
        if "refund" in rows[0]["text"]:
            release.wait(30)
        answered.append(rows)
        return explain(self, rows, neighbours)

    monkeypatch.setattr(Predictor, "explain", slow)
    paste = "arguments[0].value = arguments[1]; arguments[0].form.dispatchEvent(new Event('input'))"
    for text in "refund", "password":
        browser.run(paste, browser.find("textarea"), text)
    threading.Timer(0.2, release.set).start()
    browser.wait(lambda: len(answered) == 2 and browser.text("#spoken"))
    assert "login" in browser.text("#verdict")


def test_filling_in_a_row_behind_a_token(serve, browser):
    service = serve("table", "a-token-for-the-tests")
    browser.open(service.url)
    browser.find("dialog[open] input").send_keys("a-wrong-token\n")
    browser.wait_for("That token is wrong")
    browser.find("dialog[open] input").send_keys("a-token-for-the-tests\n")
    browser.find("#row select").send_keys("S")
    browser.find("#row input").send_keys("52")
    confidence = service.model.decide([{"mass": 52, "island": "S"}]).confidence[0]
    browser.wait_for(f"{confidence:.1%}" if confidence < 0.9995 else ">99.9%", "#verdict")
    assert "mass 52" in browser.text("#reasons")
    browser.find("#row input").send_keys(" or so?")
    browser.wait_for("Column 'mass'", "#refusal")
    browser.find("#example").click()
    browser.wait(lambda: not browser.find("#refusal").is_displayed())


def test_the_page_follows_the_model_file(serve, trained, browser):
    browser.open((service := serve("texts")).url)
    browser.find("textarea").send_keys("refund")
    trained("tags")[0].save(service.path)
    browser.wait_for("x is predicted", "#reasons")
    assert "any of 4 tags" in browser.text("#lead")


def test_a_neighbour_is_named_by_its_id(serve, browser):
    browser.open(serve("texts").url)
    rows = [{"id": name, "row": 7, "label": "a", "values": {}} for name in ("T-1", 0, None)]
    script = """return import('./static/shared.js').then(({nearestRows}) =>
        [...nearestRows(arguments[0], []).querySelectorAll('.key')].map(key => key.textContent))"""
    assert browser.run(script, rows) == ["T-1", "0", "Row 7"]
