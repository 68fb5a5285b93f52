import "./styles/index.css";

import { render } from "preact";

import { App } from "./shell/app";
import { keepDoubleClicksToOneButton } from "./shell/double-clicks";
import { applyTheme, savedTheme } from "./shell/theme";

applyTheme(savedTheme());
keepDoubleClicksToOneButton();
render(<App />, document.body);
