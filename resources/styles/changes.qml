<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Fields">
  <renderer-v2 type="categorizedSymbol" attr="change">
    <categories>
      <category value="conflict" label="Reviewers disagree" symbol="0" render="true"/>
      <category value="recheck" label="Check again on the newer image" symbol="1" render="true"/>
      <category value="rejected" label="Rejected" symbol="2" render="true"/>
      <category value="regraded" label="Grade changed" symbol="3" render="true"/>
      <category value="reshaped" label="Outline changed" symbol="4" render="true"/>
      <category value="new" label="New" symbol="5" render="true"/>
      <category value="gone" label="No longer seen" symbol="6" render="true"/>
    </categories>
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="204,0,204,255"/>
            <Option type="QString" name="line_width" value="0.9"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="1" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,240,90,255"/>
            <Option type="QString" name="line_width" value="0.9"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="2" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="120,120,120,255"/>
            <Option type="QString" name="line_width" value="0.5"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="3" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="246,140,31,255"/>
            <Option type="QString" name="line_width" value="0.5"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="4" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="0,158,115,255"/>
            <Option type="QString" name="line_width" value="0.5"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="5" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="86,180,233,255"/>
            <Option type="QString" name="line_width" value="0.5"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
      <symbol type="fill" name="6" alpha="1">
        <layer class="SimpleLine" enabled="1">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.5"/>
            <Option type="QString" name="offset" value="-0.8"/>
          </Option>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <aliases>
    <alias field="aft_id" name="ID"/>
    <alias field="change" name="Change"/>
    <alias field="was" name="Was"/>
    <alias field="now" name="Now"/>
  </aliases>
  <layerGeometryType>2</layerGeometryType>
</qgis>
