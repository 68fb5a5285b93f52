import "./styles/index.css";

import { render } from "preact";

import { App } from "./shell/app";
import { applyTheme, savedTheme } from "./shell/theme";

applyTheme(savedTheme());
render(<App />, document.body);
