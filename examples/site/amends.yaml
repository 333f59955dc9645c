targets:
  site: {type: files, root: ./site}

agents:
  builder: {version: "1", may: [records.*, site.*], undo: true}
