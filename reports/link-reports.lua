-- Where the manual names a report in code type, link to it. A template's name may be an option's
-- or a package's too, so it counts only in a command, or beside or under "report" or "template".

local function names(folder)
  local found = {}
  for _, file in ipairs(pandoc.system.list_directory(quarto.project.directory .. "/analysis/" .. folder)) do
    found[file:gsub("%.ipynb$", "")] = true
  end
  return found
end

local studies, templates = names("studies"), names("templates")

local function speaks_of_reports(element)
  local words = element and pandoc.utils.stringify(element):lower() or ""
  return words:find("report") or words:find("template")
end

local function link(code, sure)
  local name = code.text:match("^unobserved %a+ (%a+)")
  if not name and (sure or studies[code.text]) then name = code.text end
  if not (studies[name] or templates[name]) then return code end
  return pandoc.Link(code, quarto.project.offset .. "/reports/runs/" .. name .. "/report.html")
end

local function in_columns(table)
  for column, title in ipairs(table.head.rows[1] and table.head.rows[1].cells or {}) do
    if speaks_of_reports(title.contents) and table.bodies[1] then
      for _, row in ipairs(table.bodies[1].body) do
        row.cells[column].contents = row.cells[column].contents:walk({
          traverse = "topdown",
          Link = function(each) return each, false end,
          Code = function(code) return link(code, true), false end,
        })
      end
    end
  end
  return table
end

local function in_prose(words)
  for i, word in ipairs(words) do
    if word.t == "Code" then
      words[i] = link(word, speaks_of_reports(words[i - 2]) or speaks_of_reports(words[i + 2]))
    end
  end
  return words
end

local function leave(element) return element, false end

return { { Table = in_columns }, { traverse = "topdown", Link = leave, Header = leave, Inlines = in_prose } }
