<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<qgis version="3.34.0" styleCategories="Symbology|Fields|Forms|MapTips">
  <!-- The three damage grades differ in lightness, and the intact one is blue, so none depends on telling red from green. -->
  <!-- Worse grades are drawn later, so that they stay in sight when zoomed out. -->
  <!-- The second layer of each symbol is the white edge of a reviewed feature. -->
  <renderer-v2 type="categorizedSymbol" attr="damage_gra" symbollevels="1">
    <categories>
      <category value="Destroyed" label="Destroyed" symbol="0" render="true"/>
      <category value="Damaged" label="Damaged" symbol="1" render="true"/>
      <category value="Possibly damaged" label="Possibly damaged" symbol="2" render="true"/>
      <category value="No visible damage" label="No visible damage" symbol="3" render="true"/>
      <category value="Not Analysed" label="Not Analysed" symbol="4" render="true"/>
      <category value="" label="Other" symbol="5" render="true"/>
    </categories>
    <symbols>
      <symbol type="fill" name="0" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="4">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="190,0,60,190"/>
            <Option type="QString" name="outline_color" value="190,0,60,255"/>
            <Option type="QString" name="outline_width" value="0.45"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
      <symbol type="fill" name="1" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="3">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="246,140,31,170"/>
            <Option type="QString" name="outline_color" value="246,140,31,255"/>
            <Option type="QString" name="outline_width" value="0.45"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
      <symbol type="fill" name="2" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="2">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="255,240,90,120"/>
            <Option type="QString" name="outline_color" value="255,240,90,255"/>
            <Option type="QString" name="outline_width" value="0.45"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
      <symbol type="fill" name="3" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="1">
          <Option type="Map">
            <Option type="QString" name="style" value="solid"/>
            <Option type="QString" name="color" value="86,180,233,35"/>
            <Option type="QString" name="outline_color" value="86,180,233,255"/>
            <Option type="QString" name="outline_width" value="0.3"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
      <symbol type="fill" name="4" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="style" value="b_diagonal"/>
            <Option type="QString" name="color" value="190,190,190,255"/>
            <Option type="QString" name="outline_color" value="190,190,190,255"/>
            <Option type="QString" name="outline_width" value="0.3"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
      <symbol type="fill" name="5" alpha="1">
        <layer class="SimpleFill" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="style" value="no"/>
            <Option type="QString" name="color" value="0,0,0,255"/>
            <Option type="QString" name="outline_color" value="0,0,0,255"/>
            <Option type="QString" name="outline_width" value="0.3"/>
          </Option>
        </layer>
        <layer class="SimpleLine" enabled="1" pass="0">
          <Option type="Map">
            <Option type="QString" name="line_color" value="255,255,255,255"/>
            <Option type="QString" name="line_width" value="0.45"/>
            <Option type="QString" name="offset" value="-0.45"/>
          </Option>
          <data_defined_properties><Option type="Map"><Option type="Map" name="properties"><Option type="Map" name="enabled">
            <Option type="bool" name="active" value="true"/>
            <Option type="int" name="type" value="3"/>
            <Option type="QString" name="expression" value="try(if(attribute('reviewed'), true, false), false)"/>
          </Option></Option></Option></data_defined_properties>
        </layer>
      </symbol>
    </symbols>
  </renderer-v2>
  <fieldConfiguration>
    <field name="damage_gra"><editWidget type="ValueMap"><config><Option type="Map">
      <Option type="List" name="map">
        <Option type="Map"><Option type="QString" name="Destroyed" value="Destroyed"/></Option>
        <Option type="Map"><Option type="QString" name="Damaged" value="Damaged"/></Option>
        <Option type="Map"><Option type="QString" name="Possibly damaged" value="Possibly damaged"/></Option>
        <Option type="Map"><Option type="QString" name="No visible damage" value="No visible damage"/></Option>
        <Option type="Map"><Option type="QString" name="Not Analysed" value="Not Analysed"/></Option>
      </Option>
    </Option></config></editWidget></field>
  </fieldConfiguration>
  <aliases>
    <alias field="dmg_score" name="Damage score (0 to 1)"/>
    <alias field="damage_gra" name="Damage grade"/>
    <alias field="area_m2" name="Area (m²)"/>
    <alias field="det_method" name="Detection method"/>
    <alias field="reviewed" name="Reviewed"/>
    <alias field="aft_id" name="ID"/>
    <alias field="image_date" name="Image date"/>
    <alias field="reviewer" name="Reviewer"/>
    <alias field="rev_time" name="Reviewed at (UTC)"/>
    <alias field="rev_note" name="Note"/>
    <alias field="aft_queue" name="Place in the review"/>
    <alias field="model_gra" name="The model's grade"/>
  </aliases>
  <mapTip enabled="1"><![CDATA[<b>[% replace(coalesce("damage_gra", ''), array('&', '<'), array('&amp;', '&lt;')) %]</b><br>[% format_number("area_m2", 0) %] m²[% coalesce(', damage score ' || format_number("dmg_score", 2), '') %]<br>[% if("reviewed", 'Reviewed', 'Automatic, not reviewed') %]]]></mapTip>
  <layerGeometryType>2</layerGeometryType>
</qgis>
