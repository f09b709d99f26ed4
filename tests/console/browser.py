"""Debian's Chromium, driven as a user would."""

import os
import shutil
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

PHONE, DESKTOP = (375, 740), (1280, 800)
_FLAGS = (
    "headless=new no-first-run no-proxy-server disable-background-networking "
    "disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars"
)


@contextmanager
def chromium():
    """Naming both programs keeps Selenium from downloading any."""
    options, driver = webdriver.ChromeOptions(), shutil.which("chromedriver")
    assert driver, "Install the packages chromium and chromium-driver."
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in _FLAGS.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield Browser(browser)


class Browser:
    def __init__(self, driver):
        self.driver = driver
        self.resize(DESKTOP)

    def resize(self, size):
        metrics = {"width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False}
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    @property
    def text(self):
        return self.driver.execute_script("return document.body.innerText")

    @property
    def overflow(self):
        """How many pixels wider than the window the page is."""
        return self.driver.execute_script(
            "return document.documentElement.scrollWidth - innerWidth"
        )

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def field(self, label):
        path = f"//label[starts-with(normalize-space(), '{label}')]/*[self::input or self::select]"
        return self.driver.find_element(By.XPATH, path)

    def click(self, text):
        """A link or a button, and wait for the page that it leads to."""
        path = f'//*[self::a or self::button][starts-with(normalize-space(), "{text}")]'
        with self.next_page():
            self.driver.find_element(By.XPATH, path).click()

    @contextmanager
    def next_page(self):
        self.driver.execute_script("window.isOld = true")
        yield
        loaded = "return !window.isOld && document.readyState === 'complete'"
        WebDriverWait(self.driver, 60, 0.05).until(lambda driver: driver.execute_script(loaded))
